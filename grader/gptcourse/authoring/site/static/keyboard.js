// Makes the drawers, the pictures and every box that scrolls work by keyboard, as they do by mouse or touch.
{
  const PHONE = matchMedia("(max-width: 46em)"); // As in site.css.
  // The chapters' figures are drawn for a phone. A picture wider than this is a screenshot, with small text.
  const WIDEST_FIGURE = 700;
  const SCROLLING_BOXES = [
    [".table-wrapper", "Table"],
    [".formulas", "Formula"],
    ["article pre", "Code or output"],
    [".output, .gptviz-still", "Output"],
  ];

  // The theme opens a drawer with a hidden checkbox and its labels, none of which can take the focus.
  const setUpDrawer = (checkboxId, drawer, name) => {
    const checkbox = document.getElementById(checkboxId);
    const buttons = [...document.querySelectorAll(`.page label[for="${checkboxId}"]`)].map((label) => {
      const button = document.createElement("button");
      button.className = `${label.className} drawer-button`;
      button.setAttribute("aria-label", name);
      button.append(...label.children);
      label.replaceWith(button);
      return button;
    });
    const setOpen = (isOpen) => {
      checkbox.checked = isOpen;
      for (const button of buttons) button.setAttribute("aria-expanded", isOpen);
    };
    for (const button of buttons) {
      button.addEventListener("click", () => {
        setOpen(true);
        const firstShownLink = [...drawer.querySelectorAll("a[href]")].find((link) => link.offsetParent);
        firstShownLink?.focus({ preventScroll: true });
      });
    }
    document.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || !checkbox.checked) return;
      setOpen(false);
      buttons.find((button) => button.offsetParent)?.focus({ preventScroll: true });
    });
    // An open drawer covers the page, so it closes once the reader has gone on to something else.
    document.addEventListener("focusin", (event) => drawer.contains(event.target) || setOpen(false));
    drawer.addEventListener("click", (event) => event.target.closest("a") && setOpen(false));
    checkbox.addEventListener("change", () => setOpen(checkbox.checked));
    addEventListener("pageshow", (event) => event.persisted && setOpen(false));
    checkbox.autocomplete = "off";
    setOpen(false);
  };

  // On a phone, a picture is a button that enlarges it. On a wider screen it has its full size already.
  const setUpPicture = (picture) => {
    const box = document.createElement("span");
    box.className = "picture";
    picture.replaceWith(box);
    box.append(picture);
    const fitToScreen = () => {
      const isScreenshot = picture.naturalWidth > WIDEST_FIGURE;
      const attributes = { role: "button", tabindex: 0, title: "Enlarge or shrink", "aria-pressed": isScreenshot };
      for (const [name, value] of Object.entries(attributes)) {
        if (PHONE.matches) box.setAttribute(name, value);
        else box.removeAttribute(name);
      }
    };
    const toggle = () => PHONE.matches && box.setAttribute("aria-pressed", box.getAttribute("aria-pressed") !== "true");
    box.addEventListener("click", toggle);
    box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      toggle();
    });
    PHONE.addEventListener("change", fitToScreen);
    picture.addEventListener("load", fitToScreen);
    fitToScreen();
  };

  // A box is a stop for Tab only while it has something to scroll, and the arrow keys then scroll it.
  const setUpScrolling = () => {
    const names = new Map(SCROLLING_BOXES.flatMap(([selector, name]) =>
      [...document.querySelectorAll(selector)].map((box) => [box, name])));
    const update = () => {
      for (const [box, name] of names) {
        const attributes = { role: "group", tabindex: 0, "aria-label": `${name}, which scrolls sideways` };
        const scrolls = box.scrollWidth > box.clientWidth;
        for (const [attribute, value] of Object.entries(attributes)) {
          if (scrolls) box.setAttribute(attribute, value);
          else box.removeAttribute(attribute);
        }
      }
    };
    const observer = new ResizeObserver(update);
    for (const box of names.keys()) observer.observe(box);
    document.fonts.addEventListener("loadingdone", update);
    document.addEventListener("toggle", update, { capture: true });
  };

  document.addEventListener("DOMContentLoaded", () => {
    document.querySelector("article").tabIndex = -1; // So that "Skip to content" can give it the focus.
    setUpDrawer("__navigation", document.querySelector(".sidebar-drawer"), "Chapters, manual and search");
    setUpDrawer("__toc", document.querySelector(".toc-drawer"), "On this page");
    for (const picture of document.querySelectorAll(".output svg, article img")) {
      if (!picture.closest("a")) setUpPicture(picture);
    }
    setUpScrolling();
  });
}
