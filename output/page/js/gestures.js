// gestures.js: what the pointer does on the chart.
import { UNIT } from './data.js';
import { byId, followDrag } from './dom.js';

/**
 * @typedef {object} Reactions
 * @property {(span: number) => void} select
 * @property {(span: number) => Node[]} describe for the tooltip
 */

const CLICK_SLOP = 4, SNAP = 6; // pixels
const ZOOM_PER_PIXEL = 0.003;

export class Gestures {
  /** @param {import('./chart.js').Chart} chart @param {Reactions} reactions */
  constructor(chart, reactions) {
    this.chart = chart;
    this.reactions = reactions;
    /** @type {number | null} where the pointer is across the chart, from 0 to 1 */
    this.anchor = null;
    const { canvas } = chart;
    canvas.addEventListener('wheel', event => this.wheel(event), { passive: false });
    canvas.addEventListener('pointerdown', event => this.press(event));
    canvas.addEventListener('pointermove', event => this.hover(event));
    canvas.addEventListener('pointerleave', () => {
      this.anchor = null;
      this.unhover();
    });
    canvas.addEventListener('dblclick', event => {
      const { span } = chart.at(event.offsetX, event.offsetY);
      if (span >= 0) chart.view.fit(...chart.view.timesOf(span));
      chart.redraw();
    });
  }

  unhover() {
    byId('tooltip').hidden = true;
    this.chart.hovered = -1;
    this.chart.redraw();
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const { chart } = this, tooltip = byId('tooltip');
    this.anchor = event.offsetX / chart.width;
    if (event.buttons) return;
    const { span, heading } = chart.at(event.offsetX, event.offsetY);
    chart.canvas.style.cursor = heading || span >= 0 ? 'pointer' : '';
    tooltip.hidden = span < 0;
    if (span !== chart.hovered) {
      if (span >= 0) tooltip.replaceChildren(...this.reactions.describe(span));
      chart.hovered = span;
      chart.redraw();
    }
    tooltip.style.left = '0';
    tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY + 18}px`;
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    event.preventDefault();
    const { chart } = this, { view } = chart;
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
    const across = event.deltaX * pixels, down = event.deltaY * pixels;
    // A pinch on a touchpad comes as a wheel with Ctrl, in much smaller steps.
    const zoom = down * ZOOM_PER_PIXEL * (event.ctrlKey && Math.abs(down) < 50 ? 4 : 1);
    if (event.altKey) chart.scrollTo(view.scroll + down);
    else if (event.shiftKey) view.pan((across + down) / chart.width);
    else if (Math.abs(across) > Math.abs(down)) view.pan(across / chart.width);
    else view.zoom(Math.exp(zoom), event.offsetX / chart.width);
    this.unhover();
  }

  /** The time under the pointer, or the edge of a span if one is near.
   * @param {PointerEvent} event */
  snapped({ offsetX, offsetY }) {
    const { chart } = this, time = chart.timeAt(offsetX), { span } = chart.at(offsetX, offsetY);
    const [start, end] = span < 0 ? [Infinity, Infinity] : chart.view.timesOf(span);
    const edge = Math.abs(start - time) < Math.abs(end - time) ? start : end;
    const pixel = chart.view.length / chart.width;
    if (Math.abs(edge - time) <= SNAP * pixel) return edge;
    const finest = chart.recording.unit === 'ns' ? 1 : UNIT;
    const step = Math.max(finest, 10 ** Math.floor(Math.log10(pixel)));
    return Math.round(time / step) * step;
  }

  /** @param {PointerEvent} down */
  press(down) {
    if (down.button === 2) return;
    const { chart } = this, { view } = chart, first = this.snapped(down);
    const pans = down.shiftKey || down.button === 1 || down.pointerType === 'touch';
    const { offsetX, offsetY } = down;
    const magnified = chart.at(offsetX, offsetY).lane?.magnified ?? 1;
    let last = down, dragged = false;
    followDrag(down, event => {
      const distance = Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY);
      dragged ||= distance > CLICK_SLOP;
      if (!dragged) return;
      if (pans) {
        view.pan((last.clientX - event.clientX) / chart.width);
        chart.scrollTo(view.scroll + last.clientY - event.clientY);
      } else {
        const second = this.snapped(event);
        const from = Math.min(first, second), until = Math.max(first, second);
        view.measure = { from, until, length: (until - from) / magnified };
      }
      last = event;
      this.unhover();
    }, () => {
      if (!dragged) this.click(offsetX, offsetY);
    });
  }

  /** @param {number} x @param {number} y */
  click(x, y) {
    const { lane, heading, span } = this.chart.at(x, y);
    this.chart.view.measure = null;
    if (lane && heading) lane.folded = !lane.folded;
    else this.reactions.select(span);
    this.chart.redraw();
  }
}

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
