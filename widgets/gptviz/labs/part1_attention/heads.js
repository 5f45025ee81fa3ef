export default {
  render({ model, el }) {
    const draw = () =>
      attentionLines(el, model.get("tokens"), model.get("weights"), model.get("colours"), 150, 220);
    draw();
    model.on("change:weights", draw);
    model.on("change:tokens", draw);
  },
};
