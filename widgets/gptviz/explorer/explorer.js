// The explorer's page. It sets the controls on the model, and draws what Python sends back.
const STAGES = {
  embedding: "Each token's vector is its row of the embedding matrix plus its position embedding.",
  attention: "Queries meet keys to give scores. Those are scaled, masked (grey) and turned into weights, which average the values.",
  "feed-forward": "Each token by itself is expanded, passed through GELU, and projected back.",
  stream: "Every block reads the residual stream, and adds to it.",
  logits: "The LM head turns the last row into a logit for each token. The list of next tokens shows the largest.",
};
const MODERN_STAGES = {
  embedding: "Each token's vector is its row of the embedding matrix. Its position turns its queries and keys, in every block.",
  attention: `${STAGES.attention} q and k are shown after their rotation, and neighbouring heads may share k and v.`,
  "feed-forward": "Each token by itself is expanded twice. One of those vectors gates the other, and the result is projected back.",
};
const COMPARED = "These are the two models' own probabilities. Temperature, top-k and top-p apply only to the list above.";
const MODERN_SWITCHES = { gelu: "SiLU", positions: "the rotation" };
const SWITCHES = {
  scale: "the √dk scale", mask: "the mask", norms: "the norms",
  shortcuts: "the shortcuts", gelu: "GELU", positions: "the positions",
};
// After Back, a browser would put its own memory of each control's value in place of the model's.
const NOT_REFILLED = { autocomplete: "off" };

function bars(candidates, choose, longest = candidates[0]?.probability) {
  if (!candidates.length) return [element("p", {}, "The logits are not numbers: they have overflowed.")];
  return candidates.map(({ id, label, logit, probability }) => {
    const actions = choose ? { onclick: () => choose(id), title: "Append this token" } : {};
    const share = !probability ? "cut" : probability < 0.0005 ? "<0.1%" : `${(100 * probability).toFixed(1)}%`;
    return element(choose ? "button" : "div", { class: "candidate", ...actions },
      element("code", {}, label),
      element("small", {}, logit.toFixed(1)),
      element("span", {}, element("i", { style: `width: ${(100 * probability) / longest}%` })),
      element("span", {}, share));
  });
}

// Draws a box's children again, and keeps the focus in it for someone who works by keyboard.
function refill(box, children, successor) {
  const focused = box.contains(document.activeElement) && document.activeElement;
  box.replaceChildren(...children);
  if (focused) successor(focused)?.focus({ preventScroll: true });
}

// On the website, `recorded` lists the prompts that there are. No other can be run there.
function render({ model, el }) {
  const { n_layers, n_heads, modern, activation = "GELU", recorded } = model.get("sizes"), colours = model.get("colours");
  const captions = { ...STAGES, ...(modern && MODERN_STAGES) };
  captions["feed-forward"] = captions["feed-forward"].replace("GELU", activation);
  const switchNames = { ...SWITCHES, gelu: activation, ...(modern && MODERN_SWITCHES) };
  const set = (changes) => { model.set(changes); model.save_changes(); };
  const watch = (names, draw) => {
    for (const name of names.split(" ")) model.on(`change:${name}`, draw);
    draw();
  };
  const toggle = (name) => {
    const breaks = model.get("breaks");
    set({ breaks: breaks.includes(name) ? breaks.filter((b) => b !== name) : [...(recorded ? [] : breaks), name] });
  };
  const slider = (name, title, min, max, step, off) => {
    const shown = element("output");
    const input = element("input", { ...NOT_REFILLED, type: "range", name, min, max, step, oninput: () => set({ [name]: +input.value }) });
    watch(name, () => {
      input.value = model.get(name);
      shown.textContent = model.get(name) === off ? "off" : model.get(name);
    });
    return element("label", { class: "slider" }, title, input, shown);
  };
  const box = (name) => element("div", { class: name });
  const [message, chips, heads, remark, lines, waiting, next, detail, switches, comparison] =
    ["message", "chips", "heads", "remark", "lines", "waiting", "next", "detail", "switches", "comparison"].map(box);
  const key = element("div");
  message.setAttribute("role", "status");

  const prompt = recorded
    ? element("select", { ...NOT_REFILLED, name: "prompt" }, ...recorded.map((text) => element("option", {}, text)))
    : element("input", { ...NOT_REFILLED, type: "text", name: "prompt" });
  const typed = () => prompt.value.replaceAll("↵", "\n");
  const holdNext = () => {
    const isStale = !recorded && prompt.value !== model.get("shown_prompt").replaceAll("\n", "↵");
    next.querySelectorAll("button").forEach((button) => button.setAttribute("aria-disabled", isStale));
    waiting.textContent = isStale && typed() !== model.get("prompt") ? "Press Enter to run your new prompt." : "";
    return isStale;
  };
  watch("prompt", () => {
    if (typed() === model.get("prompt")) return;
    prompt.value = model.get("prompt").replaceAll("\n", "↵");
    prompt.scrollLeft = prompt.scrollWidth; // So that an appended token shows.
  });
  watch("prompt shown_prompt", holdNext);
  prompt.addEventListener("input", holdNext);
  prompt.addEventListener("change", () => set({ prompt: typed() }));
  watch("message", () => { message.textContent = model.get("message"); });

  const stages = Object.keys(STAGES).map((stage) =>
    element("button", { onclick: () => set({ stage: model.get("stage") === stage ? "" : stage }) }, stage));
  watch("stage", () => stages.forEach((b) => b.setAttribute("aria-pressed", b.textContent === model.get("stage"))));

  const isOff = (block, head) => model.get("breaks").some((name) => [`head ${block}.${head}`, `block ${block}`].includes(name));
  const markHead = () => heads.querySelectorAll("canvas").forEach((canvas, at) => {
    const block = Math.floor(at / n_heads), head = at % n_heads;
    canvas.classList.toggle("chosen", block === model.get("block") && head === model.get("head"));
    canvas.parentNode.classList.toggle("off", isOff(block, head));
    canvas.title = `block ${block}, head ${head}${isOff(block, head) ? ": switched off" : ""}`;
  });
  watch("overview", () => {
    const { tokens = [], ids, heads: bytes } = model.get("overview");
    chips.replaceChildren(...tokens.map((token, at) =>
      element("span", { "data-token": at, tabindex: 0 }, token, element("small", {}, String(ids[at])))));
    if (!tokens.length) return;
    const size = tokens.length, ink = channels(colours.q);
    const numbers = (count) => [...Array(count).keys()];
    const thumbnail = (block, head) => {
      const start = (block * n_heads + head) * size * size;
      const canvas = paint(size, size, (data, offset, at) => {
        const shade = bytes.getUint8(start + at);
        data.set(shade === 255 ? OVERFLOWED : ink, offset);
        data[offset + 3] = shade;
      });
      canvas.addEventListener("click", () => set({ block, head }));
      return element("span", {}, canvas);
    };
    heads.style.gridTemplateColumns = `16px repeat(${n_heads}, minmax(0, ${n_layers > 16 ? 22 : 40}px))`;
    heads.replaceChildren(...["", ...numbers(n_heads)].map((head) => element("small", {}, String(head))),
      ...numbers(n_layers).flatMap((block) =>
        [element("small", {}, String(block)), ...numbers(n_heads).map((head) => thumbnail(block, head))]));
    const hasOverflowed = new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength).includes(255);
    key.replaceChildren(hasOverflowed ? swatch(OVERFLOWED, "overflowed: NaN") : "");
    markHead();
  });
  watch("block head breaks", markHead);

  let isolate = () => {}, drawnIds = "";
  const showDetail = () => {
    const { at, weights = [], grids = [], caution } = model.get("detail"), { tokens = [] } = model.get("overview");
    // The overview and the detail arrive together, and each is announced before the other is set.
    if (!at || (weights.length && weights.length !== tokens.length)) return;
    const [block, head, stage] = at, scrolled = lines.scrollTop;
    isolate = attentionLines(lines, tokens, weights, { query: colours.q, key: colours.k }, 105, 60);
    const ids = String(model.get("overview").ids);
    if (ids !== drawnIds) requestAnimationFrame(() => { lines.scrollTop = lines.scrollHeight; });
    else lines.scrollTop = scrolled;
    drawnIds = ids;
    remark.replaceChildren(
      !weights.length ? `Block ${block} is switched off.`
      : isOff(block, head) ? "This head is switched off. It still looks, but what it finds is dropped."
      : weights.flat().some((weight) => weight < 0) ? swatch(OVERFLOWED, "Its weights have overflowed: NaN.")
      : tokens.length > 14 ? "Scroll this list for the other tokens." : "");
    const where = { attention: `Block ${block}, head ${head}. `, "feed-forward": `Block ${block}. ` }[stage] ?? "";
    const caption = !stage ? "Choose a stage above to see its numbers."
      : grids.length ? `${where}${captions[stage]} Point at a square, or use the arrow keys, to read it.`
      : `Block ${block} is switched off.`;
    detail.replaceChildren(
      element("p", {}, caption),
      ...(caution ? [element("p", { class: "caution" }, caution)] : []),
      ...grids.map((grid) => heatMap(grid, tokens, colours)));
    detail.dataset.at = at.join(" ");
  };
  watch("detail overview", showDetail);
  const append = (id) => holdNext() || model.send({ append: id, after: model.get("overview").ids });
  watch("candidates overview", () => {
    // Until a prompt has been run there are no candidates either, but nothing has overflowed.
    const hasRun = Boolean(model.get("overview").tokens);
    const rows = hasRun ? bars(model.get("candidates"), recorded ? null : append) : [];
    refill(next, rows, () => next.querySelector("button") ?? prompt);
    holdNext();
  });

  watch("breaks block head", () => {
    const here = recorded ? [] : [`head ${model.get("block")}.${model.get("head")}`, `block ${model.get("block")}`];
    const names = new Set([...Object.keys(SWITCHES), ...here, ...model.get("breaks")]);
    refill(switches, [...names].map((name) => {
      const input = element("input", { ...NOT_REFILLED, type: "checkbox", name, onchange: () => toggle(name) });
      input.checked = model.get("breaks").includes(name);
      return element("label", {}, input, switchNames[name] ?? name);
    }), (focused) => switches.querySelector(`[name="${focused.name}"]`));
  });
  const likeliest = () => Math.max(...model.get("comparison").map((side) => side.candidates[0]?.probability ?? 0));
  watch("comparison", () => comparison.replaceChildren(...model.get("comparison").map((side) =>
    element("div", {},
      element("b", {}, side.title), ...bars(side.candidates, null, likeliest()),
      element("p", {}, "Greedy text: ", side.candidates.length ? element("code", {}, side.text) : "none, as no token is likeliest"),
      element("p", { class: "loss" }, `Loss on the prompt (lower is better): ${side.loss}`),
      ...(side.caution ? [element("p", { class: "caution" }, side.caution)] : []))),
    ...(model.get("comparison").length ? [element("p", {}, COMPARED)] : [])));

  const highlight = (token) => {
    el.querySelectorAll("[data-token]").forEach((node) => node.classList.toggle("lit", +node.dataset.token === token));
    isolate(token);
    const row = lines.querySelector(".query.lit")?.getBoundingClientRect(), frame = lines.getBoundingClientRect();
    if (row && !lines.matches(":hover")) lines.scrollTop += Math.max(0, row.bottom - frame.bottom) + Math.min(0, row.top - frame.top);
  };
  const pointAt = (event) => {
    const node = event.target.closest("[data-token]");
    if (node || !event.target.closest(".rows")) highlight(node ? +node.dataset.token : null);
  };
  const column = (title, ...children) => element("div", {}, element("b", {}, title), ...children);
  el.append(element(
    "div", {
      class: "gptviz-explorer tex2jax_ignore mathjax_ignore",
      onmouseover: pointAt, onfocusin: pointAt, onmouseleave: () => highlight(null),
      ontoken: (event) => highlight(event.detail),
      // Or JupyterLab would take the arrow keys, and letters, as commands for its cells.
      onkeydown: (event) => event.shiftKey || event.ctrlKey || event.metaKey || event.stopPropagation(),
    },
    element("label", { class: "prompt" }, "Prompt", prompt), message, chips,
    element("div", { class: "columns" },
      column("Attention: blocks ↓, heads →", heads, key,
        slider("block", "Block", 0, n_layers - 1, 1), slider("head", "Head", 0, n_heads - 1, 1)),
      column("The chosen head", remark, lines),
      column("Next token, with its logit", next, waiting,
        slider("temperature", "Temperature", 0.1, 2, 0.1), slider("top_k", "Top-k", 0, 50, 1, 0),
        slider("top_p", "Top-p", 0.05, 1, 0.05, 1))),
    element("nav", {}, "ids", ...stages.flatMap((button) => [" → ", button])), detail,
    element("fieldset", {}, element("legend", {}, recorded ? "Break it. Switch off one of:" : "Break it. Every picture above follows. Switch off:"), switches, comparison),
  ));
}

export default { render };
