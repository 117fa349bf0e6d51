// gestures.js: what the pointer does on the chart.
import { byId, followDrag } from './dom.js';
import { UNIT } from './spans.js';

/**
 * @typedef {object} Reactions
 * @property {(span: number) => void} select
 * @property {(found: ReturnType<import('./chart.js').Chart['at']>) => (Node | string)[]}
 *   describe for the tooltip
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
    const found = chart.at(event.offsetX, event.offsetY), { span, heading, sample } = found;
    chart.canvas.style.cursor = heading || span >= 0 ? 'pointer' : '';
    tooltip.hidden = span < 0 && !sample;
    if (sample || span >= 0 && span !== chart.hovered) {
      tooltip.replaceChildren(...this.reactions.describe(found));
    }
    if (span !== chart.hovered) {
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

  /** The time under the pointer, or the edge of a span if one is near and drawn to that scale.
   * @param {PointerEvent} event @param {number} magnified
   * @returns {import('./viewport.js').Snap} */
  snapped({ offsetX, offsetY }, magnified) {
    const { chart } = this, time = chart.timeAt(offsetX), pixel = chart.view.length / chart.width;
    const { span, lane } = chart.at(offsetX, offsetY);
    if (span >= 0 && lane.magnified === magnified) {
      const [start, end] = chart.view.timesOf(span);
      const nearest = Math.abs(start - time) < Math.abs(end - time)
        ? { time: start, span, edge: 'start' } : { time: end, span, edge: 'end' };
      if (Math.abs(nearest.time - time) <= SNAP * pixel) return nearest;
    }
    const finest = chart.recording.unit === 'ns' ? 1 : UNIT;
    const step = magnified * Math.max(finest, 10 ** Math.floor(Math.log10(pixel / magnified)));
    return { time: Math.round(time / step) * step, span: -1, edge: '' };
  }

  /** @param {PointerEvent} down */
  press(down) {
    if (down.button === 2) return;
    const { chart } = this, { view } = chart;
    const pans = down.shiftKey || down.button === 1 || down.pointerType === 'touch';
    const { offsetX, offsetY } = down;
    const { lane } = chart.laneAt(offsetY), first = this.snapped(down, lane.magnified);
    let last = down, dragged = false;
    followDrag(down, event => {
      const distance = Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY);
      dragged ||= distance > CLICK_SLOP;
      if (!dragged) return;
      if (pans) {
        view.pan((last.clientX - event.clientX) / chart.width);
        chart.scrollTo(view.scroll + last.clientY - event.clientY);
      } else {
        const ends = [first, this.snapped(event, lane.magnified)].sort((a, b) => a.time - b.time);
        view.measure = { ends, length: (ends[1].time - ends[0].time) / lane.magnified, lane };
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
    if (heading) lane.folded = !lane.folded;
    else this.reactions.select(span);
    this.chart.redraw();
  }
}
