// Matrices as heat maps, with a labelled row for each token and the number under the pointer.

// Text always goes in as text, never as markup.
function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const MASKED = [140, 140, 140, 110], OVERFLOWED = [190, 0, 190, 255];
const swatch = ([red, green, blue, alpha], label) => element("span", { class: "key" },
  element("i", { style: `background: rgb(${red} ${green} ${blue} / ${alpha / 255})` }), label);
const digits = (value) => (Number.isFinite(value) ? String(+value.toPrecision(3)) : String(value));

// Strength is opacity, so the page's own background stands for zero in either theme.
function paint(width, height, pixel) {
  const canvas = element("canvas", { width, height });
  const image = new ImageData(width, height);
  for (let at = 0; at < width * height; at++) pixel(image.data, at * 4, at);
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  return canvas;
}

function heatMap(grid, tokens, colours) {
  const { buffer, byteOffset, byteLength } = grid.data;
  const values = new Float32Array(buffer.slice(byteOffset, byteOffset + byteLength));
  const above = channels(colours.above), below = channels(colours.below);
  const isMasked = (value) => value === -Infinity && grid.title === "masked";
  const hasOverflowed = (value) => !Number.isFinite(value) && !isMasked(value);
  const canvas = paint(grid.width, tokens.length, (data, offset, at) => {
    const value = values[at];
    if (!Number.isFinite(value)) return data.set(isMasked(value) ? MASKED : OVERFLOWED, offset);
    data.set(value > 0 ? above : below, offset);
    data[offset + 3] = (255 * Math.abs(value)) / grid.limit;
  });
  const readout = element("span", { class: "readout" });
  let row = 0, column = 0;
  const read = () => {
    const name = grid.columns === "key" ? tokens[column] : column;
    readout.textContent = `${tokens[row]}, ${grid.columns} ${name}: ${digits(values[row * grid.width + column])}`;
    canvas.dispatchEvent(new CustomEvent("token", { bubbles: true, detail: row }));
  };
  const within = (value, count) => Math.max(0, Math.min(count - 1, Math.floor(value)));
  canvas.tabIndex = 0;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `${grid.title}. Use the arrow keys to read its numbers.`);
  canvas.addEventListener("focus", read);
  canvas.addEventListener("mousemove", (event) => {
    row = within((event.offsetY / canvas.clientHeight) * tokens.length, tokens.length);
    column = within((event.offsetX / canvas.clientWidth) * grid.width, grid.width);
    read();
  });
  canvas.addEventListener("keydown", (event) => {
    const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    row = within(row + step[0], tokens.length);
    column = within(column + step[1], grid.width);
    read();
  });
  canvas.style.height = `${15 * tokens.length}px`;
  const shades = `linear-gradient(to right, ${colours.below}, transparent, ${colours.above})`;
  return element(
    "figure", { class: grid.width > 128 ? "grid wide" : "grid" },
    element("figcaption", { style: `border-color: ${colours[grid.colour] ?? "#8886"}` }, grid.title),
    element("div", { class: "rows" },
      element("div", {}, ...tokens.map((token, at) => element("div", { "data-token": at }, token))),
      canvas),
    element("div", { class: "legend" },
      `${grid.columns} 0 to ${grid.width - 1} →`,
      element("span", {}, digits(-grid.limit), element("i", { style: `background: ${shades}` }), digits(grid.limit))),
    ...(values.some(isMasked) ? [swatch(MASKED, "masked: −∞")] : []),
    ...(values.some(hasOverflowed) ? [swatch(OVERFLOWED, "overflowed: NaN or ∞")] : []),
    readout,
  );
}
