// Shows the plane that Python draws, and tells Python where the learner puts the query.
const STEP = 0.1, KEY_STEP = 0.5;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export default {
  render({ model, el }) {
    const plane = document.createElement("div");
    plane.className = "gptviz-plane";
    plane.tabIndex = 0;
    plane.setAttribute("role", "application");
    plane.setAttribute("aria-label", "The query. Drag it, or move it with the arrow keys.");
    // Or JupyterLab takes the up and down keys, and moves to another cell.
    plane.dataset.lmSuppressShortcuts = "true";
    plane.style.cssText = "cursor: crosshair; touch-action: none; user-select: none";
    el.append(plane);

    const moveTo = (x, y) => {
      const reach = model.get("reach");
      const tidy = (value) => Number((Math.round(Math.min(reach, Math.max(-reach, value)) / STEP) * STEP).toFixed(1));
      model.set("value", [tidy(x), tidy(y)]);
      model.save_changes();
    };
    const follow = (event) => {
      const toPlane = plane.querySelector(".gptviz-units").getScreenCTM().inverse();
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toPlane);
      moveTo(x, y);
    };
    plane.addEventListener("pointerdown", (event) => {
      plane.setPointerCapture(event.pointerId);
      follow(event);
    });
    plane.addEventListener("pointermove", (event) => {
      if (plane.hasPointerCapture(event.pointerId)) follow(event);
    });
    plane.addEventListener("mousedown", (event) => {
      event.preventDefault();
      event.stopPropagation();
      plane.focus();
    });
    plane.addEventListener("keydown", (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      event.stopPropagation();
      const [x, y] = model.get("value"), [right, up] = ARROWS[event.key];
      moveTo(x + KEY_STEP * right, y + KEY_STEP * up);
    });

    const draw = () => { plane.innerHTML = model.get("drawing"); };
    draw();
    model.on("change:drawing", draw);
  },
};
