// Marks a quick question's choices, so that the style can colour one once it has been opened.
document.addEventListener("DOMContentLoaded", () => {
  for (const choice of document.querySelectorAll("#quick-questions > details")) {
    const verdict = choice.querySelector("blockquote strong")?.textContent;
    if (verdict) choice.classList.add("choice", verdict === "Yes." ? "right" : "wrong");
  }
});
