// Stands in for the kernel: it answers the explorer's controls from recordings.
const folder = new URL("recorded/", document.currentScript.src), recordings = new Map();

const withBytes = (_, value) =>
  value?.base64 === undefined ? value : new DataView(Uint8Array.from(atob(value.base64), (c) => c.charCodeAt(0)).buffer);

function recording(name) {
  if (!recordings.has(name)) recordings.set(name, new Promise((resolve, reject) => {
    const fail = () => { recordings.delete(name); reject(); };
    const script = element("script", {
      src: new URL(`${name}.js`, folder),
      // A script that was cut short, or a Wi-Fi's login page, loads without leaving a recording.
      onload: () => (script.recording ? resolve(JSON.parse(script.recording, withBytes)) : fail()),
      onerror: fail,
    });
    document.head.append(script);
  }));
  return recordings.get(name);
}

// gptref's next_token_probs, for logits that are sorted already.
function sampled({ candidates, logits }, { temperature, top_k, top_p }) {
  const sorted = new Float32Array(logits.buffer);
  const weights = Array.from(sorted.subarray(0, top_k || undefined), (x) => Math.exp((x - sorted[0]) / temperature));
  const wanted = top_p < 1 ? top_p * weights.reduce((sum, weight) => sum + weight, 0) : Infinity;
  let kept = 0, total = 0;
  while (kept < weights.length && total < wanted) total += weights[kept++];
  return candidates.map((each, rank) => ({ ...each, probability: rank < kept ? weights[rank] / total : 0 }));
}

// The reader's choices last as long as the tab does, so they are still there after Back or a reload.
// A browser may forbid storage, and the explorer then starts afresh each time.
function rememberChoices(choices) {
  try { sessionStorage.setItem(folder.href, JSON.stringify(choices)); } catch {}
}

function recallChoices(prompts) {
  try {
    const choices = JSON.parse(sessionStorage.getItem(folder.href));
    return prompts.includes(choices?.prompt) ? choices : {};
  } catch {
    return {};
  }
}

// Redraws, and then scrolls so that `node` is where it was, even if what is above it has changed its height.
function keepInPlace(node, redraw) {
  const before = node.getBoundingClientRect().top;
  redraw();
  scrollBy({ top: node.getBoundingClientRect().top - before, behavior: "instant" });
}

// Returns what the explorer draws for some choices. A broken model's matrices were recorded in `facts.block` only.
async function pictures(choices, facts) {
  const { prompt, block, head, stage, breaks } = choices, { recorded, n_heads } = facts.sizes;
  const number = recorded.indexOf(prompt), variant = breaks[0] ?? "intact";
  const isInABlock = !["embedding", "logits"].includes(stage);
  const lacksMatrices = stage && breaks.length && isInABlock && block !== facts.block;
  const [run, grids] = await Promise.all([
    recording(`${number}-${variant}`),
    stage ? recording(`${number}-${lacksMatrices ? "intact" : variant}-${stage}-${isInABlock ? block : 0}`) : [],
  ]);
  const caution = `These matrices are the intact model's. To see the broken model's, choose block ${facts.block}, `
    + "the one block in which they were recorded. In a notebook, every block shows them.";
  return {
    overview: run.overview, comparison: run.comparison, candidates: sampled(run, choices),
    detail: {
      at: [block, head, stage], weights: run.weights[block * n_heads + head],
      grids: grids[head] ?? grids[0] ?? [], caution: lacksMatrices ? caution : "",
    },
  };
}

function play({ render }, facts) {
  const { recorded } = facts.sizes, el = document.getElementById("explorer"), listeners = [];
  el.dataset.started = "yes"; // site.js tells the reader if this script never arrives.
  const defaults = { prompt: recorded[0], block: facts.block, head: 11, stage: "", breaks: [], temperature: 1, top_k: 0, top_p: 1 };
  const state = {
    ...facts, ...defaults, ...recallChoices(recorded),
    shown_prompt: recorded[0], message: "", overview: {}, detail: {}, candidates: [], comparison: [],
  };
  const set = (changes) => {
    const changed = Object.keys(changes).filter((name) => state[name] !== changes[name]);
    Object.assign(state, changes);
    for (const [event, listener] of listeners) if (changed.includes(event.replace("change:", ""))) listener();
  };
  let latest = 0, shownChoices = null;
  const save_changes = async () => {
    const turn = ++latest;
    const choices = Object.fromEntries(Object.keys(defaults).map((name) => [name, state[name]]));
    const loaded = await pictures(choices, facts).catch(() => null);
    if (turn !== latest) return;

    const hasSwitched = shownChoices && shownChoices.breaks !== choices.breaks;
    let changes;
    if (loaded) {
      changes = { ...loaded, message: "" };
      shownChoices = choices;
      rememberChoices(choices);
    } else if (shownChoices) {
      // The controls go back, so that they agree with the pictures.
      changes = { ...shownChoices, message: "That recording did not load, so your choice was undone. Check your connection, and choose it again." };
    } else {
      changes = { message: "The explorer's recording did not load. Check your connection, and reload the page." };
    }
    if (hasSwitched) keepInPlace(el.querySelector(".switches"), () => set(changes));
    else set(changes);
  };
  const model = { get: (name) => state[name], set, save_changes, on: (event, listener) => listeners.push([event, listener]) };
  save_changes().then(() => render({ model, el }));
}
