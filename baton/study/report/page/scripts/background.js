// Long work in short slices, so that the controls stay responsive on a large run.

const SLICE_MS = 15;
const running = new Map();

/** Run a generator to its end, and mark `element` busy till then. New work for it ends the old. */
export function inBackground(element, work) {
  running.set(element, work);
  element.setAttribute("aria-busy", true);
  const slice = () => {
    const until = performance.now() + SLICE_MS;
    while (running.get(element) === work) {
      if (work.next().done) return element.removeAttribute("aria-busy");
      if (performance.now() > until) return setTimeout(slice);
    }
  };
  setTimeout(slice);
}
