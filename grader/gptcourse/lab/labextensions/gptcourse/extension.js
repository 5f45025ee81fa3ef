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

  // Calls `action` for each notebook that is open, and for each that is opened later.
  function forEveryNotebook(notebooks, action) {
    notebooks.forEach(action);
    notebooks.widgetAdded.connect((_, panel) => action(panel));
  }

  // ipywidgets has a class for a widget whose kernel has gone, but does not always set it. The watch
  // begins when a notebook opens, since after a reload its widgets are alive before any cell is run.
  function retireWidgetsWithTheKernel(panel) {
    // The classes of the widgets that have been made since a kernel last went. Each has "gptviz-" and its id.
    const madeSince = new Set();
    panel.sessionContext.iopubMessage.connect((_, { header, content }) => {
      if (header.msg_type === "comm_open") madeSince.add(`gptviz-${content.comm_id}`);
    }, panel);

    function markDeadWidgets() {
      for (const widget of panel.node.querySelectorAll(".gptviz-live:not(.jupyter-widgets-disconnected)")) {
        const isAlive = [...widget.classList].some((name) => madeSince.has(name));
        if (!isAlive) widget.classList.add("jupyter-widgets-disconnected");
      }
    }
    // A dead widget can be drawn afresh, as by "Reload Notebook from Disk" or by undoing a deletion.
    const observer = new MutationObserver(markDeadWidgets);
    panel.disposed.connect(() => observer.disconnect());

    function retire() {
      if (panel.isDisposed) return;
      madeSince.clear();
      markDeadWidgets();
      observer.observe(panel.node, { childList: true, subtree: true });
    }
    panel.sessionContext.kernelChanged.connect((_, { oldValue }) => {
      if (oldValue) retire();
    }, panel);
    // "starting" is all that this page hears of a restart that was asked for in another tab.
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (["starting", "restarting", "autorestarting", "dead"].includes(status)) retire();
    }, panel);
  }

  // A failed check brings this style with it, but JupyterLab drops that in a notebook that it does not trust.
  const HIDE_REPEATED_FAILURE = ".jp-OutputArea-child:has(.gptcourse-failure) + .jp-OutputArea-child { display: none }";

  function addStyle(textContent) {
    document.head.append(Object.assign(document.createElement("style"), { textContent }));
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
    addStyle(SOLVED_STYLE);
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
    forEveryNotebook(notebooks, label);
  }

  function activate({ NotebookActions }, { Notification }) {
    const failures = new WeakMap();
    const isOurs = ({ model }) => Object.keys(model?.metadata ?? {}).some((key) => key.startsWith("gptcourse"));
    let notice = null;
    NotebookActions.executionScheduled.connect(() => {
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
  const openNotebooksPlugin = async () => ({
    id: "gptcourse:open-notebooks",
    autoStart: true,
    requires: [(await library("@jupyterlab/notebook")).INotebookTracker],
    activate: async (_, notebooks) => {
      addStyle(HIDE_REPEATED_FAILURE);
      forEveryNotebook(notebooks, retireWidgetsWithTheKernel);
      labelSolvedNotebooks(notebooks, await library("@lumino/widgets"), await library("@jupyterlab/coreutils"));
    },
  });
  (window._JUPYTERLAB ??= {}).gptcourse = {
    init: (scope) => { shared = scope; },
    get: async () => {
      const plugins = [plugin, await openNotebooksPlugin()];
      return () => ({ __esModule: true, default: plugins });
    },
  };
})();
