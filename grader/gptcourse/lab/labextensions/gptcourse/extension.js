// What a chapter needs of JupyterLab. Run All goes to the last cell even if it stopped at the third,
// so this goes to where it stopped. And a widget whose kernel has gone gives way to its still.
// A solved chapter has the same file name as the learner's own, so it is labelled.
(() => {
  const NEEDS_SETUP = /Cell magic `%%demo` not found|name '(check|practise|hunt|torch|nn|Tensor|viz)' is not defined/;

  function advice(error, cell, hasOthersWaiting) {
    const { errorName, errorValue = "" } = error;
    if (NEEDS_SETUP.test(errorValue)) return "Run the set-up cell first: it is the top code cell. Do so after every restart.";
    const [, answer] = cell.model.sharedModel.getSource().match(/^check\("(\w+)"/) ?? [];
    if (errorValue === `name '${answer}' is not defined`) return `Run the cell above, which defines ${answer}, and then this one.`;
    if (!hasOthersWaiting) return "";
    const why = errorName === "CheckFailed" ? "at a check that does not pass yet" : "at an error";
    return `The run stopped here, ${why}. The cells below have not run.`;
  }

  // ipywidgets sets this class on a restart, but not when the kernel dies or is shut down.
  const watched = new WeakSet();
  function retireWidgetsWithTheKernel(notebook) {
    const session = notebook.parent?.sessionContext;
    if (!session || watched.has(notebook)) return;
    watched.add(notebook);
    const retire = () => notebook.isDisposed || notebook.widgets.forEach(({ node }) =>
      node.querySelectorAll(".gptviz-live").forEach((live) => live.classList.add("jupyter-widgets-disconnected")));
    session.kernelChanged.connect(retire);
    session.statusChanged.connect((_, status) => /restarting|dead/.test(status) && retire());
  }

  const SOLVED_NOTICE = "This is the solved edition, with the course's answers. Work done here does not count as yours.";
  // Renaming a tab would rename its file, so the word is added by a style.
  const SOLVED_STYLE = `
    .gptcourse-solved-tab .lm-TabBar-tabLabel::before { content: "Solved: "; font-weight: bold; }
    .gptcourse-solved-notice {
      min-height: 28px; padding: 0 12px; line-height: 28px; white-space: nowrap; text-overflow: ellipsis;
      font-size: var(--jp-ui-font-size1); color: #000; background: #ffe0a3;
    }`;

  // The folder's name alone could be a learner's choice, and the marker alone could be pasted.
  function isSolvedEdition({ path, model }, serverRoot) {
    const isInSolutions = /[\\/]solutions\/[^/]+$/.test(`${serverRoot}/${path}`);
    return isInSolutions && model.sharedModel.cells.some((cell) => cell.getSource().includes("### BEGIN SOLUTION"));
  }

  function labelSolvedNotebooks(notebooks, { Widget }, { PageConfig }) {
    document.head.append(Object.assign(document.createElement("style"), { textContent: SOLVED_STYLE }));
    async function label(panel) {
      await panel.context.ready;
      if (panel.isDisposed) return;
      const notice = new Widget();
      notice.addClass("gptcourse-solved-notice");
      notice.node.textContent = SOLVED_NOTICE;
      const update = () => {
        const isSolved = isSolvedEdition(panel.context, PageConfig.getOption("serverRoot"));
        const classes = panel.title.className.split(" ").filter((name) => name !== "gptcourse-solved-tab");
        if (isSolved) {
          classes.push("gptcourse-solved-tab");
          panel.contentHeader.addWidget(notice);
        } else {
          notice.parent = null;
        }
        panel.title.className = classes.join(" ");
      };
      update();
      panel.context.pathChanged.connect(update, panel); // "Save As" can move it out of solutions/.
    }
    notebooks.forEach(label);
    notebooks.widgetAdded.connect((_, panel) => label(panel));
  }

  function activate({ NotebookActions }, { Notification }) {
    const failures = new WeakMap();
    const isOurs = ({ model }) => Object.keys(model?.metadata ?? {}).some((key) => key.startsWith("gptcourse"));
    let notice = null;
    NotebookActions.executionScheduled.connect((_, { notebook }) => {
      retireWidgetsWithTheKernel(notebook);
      if (notice) Notification.dismiss(notice);
      notice = null;
    });
    NotebookActions.executed.connect((_, { notebook, cell, error }) => {
      if (error?.errorName && isOurs(notebook) && !failures.has(notebook)) failures.set(notebook, { cell, error });
    });
    NotebookActions.selectionExecuted.connect((_, { notebook, lastCell }) => {
      const { cell, error } = failures.get(notebook) ?? {};
      failures.delete(notebook);
      if (!cell || cell.isDisposed) return;
      const text = advice(error, cell, cell !== lastCell);
      if (text) notice = Notification.warning(text, { autoClose: 20000 });
      if (cell === lastCell) return;
      // After JupyterLab's own move to the last cell.
      setTimeout(() => {
        notebook.deselectAll();
        notebook.activeCellIndex = notebook.widgets.indexOf(cell);
        notebook.scrollToCell(cell, "center").catch(() => {});
      }, 100);
    });
  }

  // The container that JupyterLab's bundler would write. By hand, the course needs no Node.js.
  let shared;
  const library = async (name) => (await Object.values(shared[name])[0].get())();
  const plugin = {
    id: "gptcourse:chapters",
    autoStart: true,
    activate: async () => activate(await library("@jupyterlab/notebook"), await library("@jupyterlab/apputils")),
  };
  const solvedEditionPlugin = async () => ({
    id: "gptcourse:solved-edition",
    autoStart: true,
    requires: [(await library("@jupyterlab/notebook")).INotebookTracker],
    activate: async (_, notebooks) =>
      labelSolvedNotebooks(notebooks, await library("@lumino/widgets"), await library("@jupyterlab/coreutils")),
  });
  (window._JUPYTERLAB ??= {}).gptcourse = {
    init: (scope) => { shared = scope; },
    get: async () => {
      const plugins = [plugin, await solvedEditionPlugin()];
      return () => ({ __esModule: true, default: plugins });
    },
  };
})();
