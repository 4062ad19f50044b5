// One tooltip, for whatever has a `data-tip` and is pointed at or tapped.
import { byId } from "dom.js";

export function connectTooltip() {
  const tooltip = byId("tooltip");
  const show = ({ target, clientX, clientY }) => {
    const owner = target.closest("[data-tip]");
    tooltip.hidden = !owner;
    if (!owner) return;
    tooltip.textContent = owner.dataset.tip;
    const room = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
    tooltip.style.left = `${Math.max(Math.min(clientX + 12, room), 8)}px`;
    tooltip.style.top = `${Math.max(clientY - tooltip.offsetHeight - 12, 8)}px`;
  };
  addEventListener("pointermove", show);
  addEventListener("pointerdown", show);
  addEventListener("scroll", () => (tooltip.hidden = true));
}
