// Sphinx makes a search result's excerpt by joining all of a page's text, which turns the fraction ½ into
// "12", and two cells of a table into one number. This rewrites such things as plain text first.
{
  const bracketed = (text) => (/^([\p{L}\p{N}.]+|.)$/u.test(text) ? text : `(${text})`);

  // Returns MathML as one would type it, such as "(x_i − μ)/σ".
  const formulaAsText = (node) => {
    if (node.localName === "mspace") return " ";
    if (!node.children.length) {
      const isBetweenTerms = /^[=≈≤<>+−×←→]$/.test(node.textContent) && node.getAttribute("form") !== "prefix";
      return isBetweenTerms ? ` ${node.textContent} ` : node.textContent;
    }
    const parts = [...node.children].map(formulaAsText);
    const [first, second, third] = parts.map((part) => bracketed(part.trim()));
    switch (node.localName) {
      case "mfrac": return ` ${first}/${second} `;
      case "msqrt": return `√${bracketed(parts.join("").trim())}`;
      case "mroot": return `${first}^(1/${second}) `;
      case "msup": return `${parts[0]}^${second} `;
      case "msub": case "munder": return `${parts[0]}_${second} `;
      case "msubsup": case "munderover": return `${parts[0]}_${second}^${third} `;
      case "mtable": return parts.join("; ");
      case "mtr": return parts.join(" ");
      default: return parts.join("");
    }
  };

  document.addEventListener("DOMContentLoaded", () => {
    if (typeof Search === "undefined") return; // Only the search page has it.
    const htmlToText = Search.htmlToText;
    Search.htmlToText = (html, anchor) => {
      const page = new DOMParser().parseFromString(html, "text/html");
      const all = (selector) => page.querySelectorAll(`article :is(${selector})`);
      for (const formula of all("math")) formula.replaceWith(formulaAsText(formula).trim());
      for (const plot of all("svg")) plot.replaceWith(` ${plot.getAttribute("aria-label") ?? ""} `);
      for (const power of all("sup")) power.prepend("^");
      for (const piece of all("td, th, br, p, div, summary, .output span")) piece.after(" ");
      return htmlToText(page.documentElement.outerHTML, anchor).replace(/\s+/g, " ");
    };
  });
}
