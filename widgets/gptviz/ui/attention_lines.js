// Queries on the left, keys on the right, and a line between them as strong as the weight.
const ROW = 22, TOP = 40;

function add(parent, tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  parent.appendChild(node);
  return node;
}

// Returns a function that isolates one query, or with null shows them all.
function attentionLines(el, tokens, weights, colours, labelWidth, span) {
  el.replaceChildren();
  if (weights.length !== tokens.length || !tokens.length) return () => {};
  const LEFT = labelWidth, RIGHT = LEFT + span, WIDTH = RIGHT + 48 + labelWidth;
  const fitted = (token) => (token.length * 7 > labelWidth ? `${token.slice(0, labelWidth / 7 - 2)}…` : token);
  const y = (index) => TOP + index * ROW;
  const svg = add(el, "svg", {
    class: "gptviz-lines", width: WIDTH, viewBox: `0 0 ${WIDTH} ${y(tokens.length)}`,
    fill: "currentColor", "font-size": 11.5,
    style: "max-width: 100%; color: var(--jp-content-font-color1, inherit); font-family: monospace",
  });
  add(svg, "text", { x: LEFT - 8, y: 16, "text-anchor": "end", "font-weight": "bold" }, "query");
  add(svg, "text", { x: RIGHT + 48, y: 16, "font-weight": "bold" }, "key");
  for (const [x, colour] of [[LEFT, colours.query], [RIGHT, colours.key]]) {
    add(svg, "rect", { x: x - 2, y: TOP - 12, width: 4, height: tokens.length * ROW, fill: colour });
  }
  const fans = weights.map((row, query) => {
    const fan = add(svg, "g", { stroke: colours.query, "stroke-width": 2.5 });
    row.forEach((weight, key) => {
      if (weight < 0.02) return;
      add(fan, "line", { x1: LEFT, y1: y(query), x2: RIGHT, y2: y(key), "stroke-opacity": weight });
    });
    return fan;
  });
  const numbers = tokens.map((token, key) => {
    add(svg, "text", { x: RIGHT + 48, y: y(key) + 4, "data-token": key }, fitted(token));
    return add(svg, "text", { class: "weight", x: RIGHT + 8, y: y(key) + 4 });
  });
  const isolate = (query) => {
    fans.forEach((fan, i) => fan.setAttribute("opacity", query === null || i === query ? 1 : 0.06));
    numbers.forEach((number, key) => {
      const weight = weights[query]?.[key];
      number.textContent = weight === undefined ? "" : weight < 0 ? "NaN" : weight.toFixed(2);
    });
  };
  tokens.forEach((token, query) => {
    const target = add(svg, "g", { class: "query", "data-token": query, tabindex: 0, style: "cursor: default" });
    add(target, "rect", { x: 0, y: y(query) - ROW / 2, width: LEFT, height: ROW, opacity: 0 });
    add(target, "text", { x: LEFT - 8, y: y(query) + 4, "text-anchor": "end" }, fitted(token));
    for (const event of ["mouseenter", "focus"]) target.addEventListener(event, () => isolate(query));
    for (const event of ["mouseleave", "blur"]) target.addEventListener(event, () => isolate(null));
  });
  return isolate;
}
