// panels.js: hides and resizes the panels below the chart.
import { byId, followDrag } from './dom.js';

export function togglePanels() {
  const hidden = byId('panels').hidden = !byId('panels').hidden;
  byId('divider').hidden = hidden;
  byId('show-panels').textContent = hidden ? 'Show panels' : 'Hide panels';
}

/** Lets the line between the chart and the panels be dragged, or moved with the arrow keys. */
export function makeDividerMovable() {
  const divider = byId('divider'), panels = byId('panels');
  /** @param {number} height */
  const resize = height => {
    panels.style.height = `${Math.max(0, Math.min(innerHeight, height))}px`;
  };
  divider.addEventListener('pointerdown', down => {
    const before = panels.offsetHeight;
    down.preventDefault();
    followDrag(down, event => resize(before + down.clientY - event.clientY));
  });
  divider.addEventListener('keydown', event => {
    if (event.key !== 'ArrowUp' && event.key !== 'ArrowDown') return;
    event.preventDefault();
    resize(panels.offsetHeight + (event.key === 'ArrowUp' ? 40 : -40));
  });
}
