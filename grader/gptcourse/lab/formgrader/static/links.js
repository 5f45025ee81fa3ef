// formgrader opens files in the Notebook app. This opens them in JupyterLab, as the manual does.
// Inside JupyterLab's own frame, formgrader does that already.
if (window === window.top) {
  const lab = `${document.currentScript.dataset.baseUrl}/lab/tree/`;

  window.linkTo = (type, path) => {
    const parts = path.split(/[\\/]/).filter((part) => part !== ".");
    const href = lab + parts.map(encodeURIComponent).join("/");
    return (index, link) => Object.assign(link, { href, target: "_blank" });
  };
}
