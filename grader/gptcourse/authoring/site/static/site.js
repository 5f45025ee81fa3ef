document.addEventListener("DOMContentLoaded", () => {
  // Sphinx calls a table of contents' caption a heading, and leaves out its level.
  for (const caption of document.querySelectorAll('.caption[role="heading"]')) caption.setAttribute("aria-level", 2);
  // So that the style can colour a question's choice once it has been opened.
  for (const choice of document.querySelectorAll("article details")) {
    const verdict = choice.querySelector(":scope > blockquote strong")?.textContent;
    if (verdict) choice.classList.add("choice", verdict === "Yes." ? "right" : "wrong");
  }
});

addEventListener("load", () => {
  const explorer = document.getElementById("explorer");
  if (explorer && !explorer.dataset.started) {
    explorer.textContent = "The explorer did not load. Check your connection, and reload the page.";
  }
});
