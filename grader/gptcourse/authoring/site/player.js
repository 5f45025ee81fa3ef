// Stands in for the kernel: it answers the explorer's controls from recordings.
const folder = new URL("recorded/", document.currentScript.src), recordings = new Map();

const withBytes = (_, value) =>
  value?.base64 === undefined ? value : new DataView(Uint8Array.from(atob(value.base64), (c) => c.charCodeAt(0)).buffer);

function recording(name) {
  if (!recordings.has(name)) recordings.set(name, new Promise((resolve, reject) => {
    const script = element("script", {
      src: new URL(`${name}.js`, folder),
      onload: () => resolve(JSON.parse(script.recording, withBytes)),
      onerror: () => { recordings.delete(name); reject(); },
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

function play({ render }, facts) {
  const { recorded, n_heads } = facts.sizes, listeners = [];
  const state = {
    ...facts, prompt: recorded[0], shown_prompt: recorded[0], block: 4, head: 11, stage: "", breaks: [],
    temperature: 1, top_k: 0, top_p: 1, message: "", overview: {}, detail: {}, candidates: [], comparison: [],
  };
  const set = (changes) => {
    const changed = Object.keys(changes).filter((name) => state[name] !== changes[name]);
    Object.assign(state, changes);
    for (const [event, listener] of listeners) if (changed.includes(event.replace("change:", ""))) listener();
  };
  let latest = 0;
  const answer = async () => {
    const turn = ++latest, { block, head, stage, breaks } = state, number = recorded.indexOf(state.prompt);
    const holder = ["embedding", "logits"].includes(stage) ? 0 : block;
    const [run, grids] = await Promise.all([
      recording(`${number}-${breaks[0] ?? "intact"}`),
      stage && !breaks.length ? recording(`${number}-${stage}-${holder}`) : [],
    ]);
    if (turn !== latest) return;
    set({
      message: "", overview: run.overview, comparison: run.comparison, candidates: sampled(run, state),
      detail: { at: [block, head, stage], weights: run.weights[block * n_heads + head], grids: grids[head] ?? grids[0] ?? [] },
    });
  };
  const save_changes = () => answer().catch(() => set({ message: "That recording did not load. Check your connection, and try again." }));
  const model = { get: (name) => state[name], set, save_changes, on: (event, listener) => listeners.push([event, listener]) };
  save_changes().then(() => render({ model, el: document.getElementById("explorer") }));
}
