// viewport.js: the stretch of time that a view shows, and what the user has marked in it.
import { UNIT } from './spans.js';

/**
 * @typedef {import('./lanes.js').Lane} Lane
 * @typedef {{time: number, span: number, edge: string}} Snap
 *   An end of a measurement: the "start" or the "end" of a span, unless that is -1.
 * @typedef {{ends: Snap[], length: number, lane: Lane}} Measure
 *   Its length is in the time of the lane where it began, which may be magnified.
 */

// The share of the view that is left free on each side of what is fitted into it.
const MARGIN = 0.04;

/** Each tab has one, so that it is found as it was left. */
export class Viewport {
  /** @param {Lane[]} lanes @param {number} trigger a span of one of them, or -1 */
  constructor(lanes, trigger) {
    this.lanes = lanes;
    this.trigger = trigger;
    const first = lanes.reduce((least, lane) => Math.min(least, lane.from), lanes[0]?.from ?? 0);
    const last = lanes.reduce((most, lane) => Math.max(most, lane.until), first + UNIT);
    const slack = (last - first) * MARGIN / 4;
    this.whole = { from: first - slack, length: last - first + 2 * slack };
    this.from = this.whole.from;
    this.length = this.whole.length;
    this.scroll = 0;
    this.selected = -1;
    this.wasShown = false;
    /** @type {Measure | null} */
    this.measure = null;
  }

  /** @param {number} from @param {number} length */
  show(from, length) {
    const { whole } = this;
    this.length = this.allowed(length);
    const centred = from + (length - this.length) / 2;
    this.from = Math.max(whole.from, Math.min(whole.from + whole.length - this.length, centred));
  }

  /** @param {number} length */
  allowed(length) {
    return Math.min(this.whole.length, Math.max(UNIT, length));
  }

  /** @param {number} factor over 1 zooms out
   * @param {number} anchor 0 at the left, 1 at the right */
  zoom(factor, anchor) {
    const length = this.allowed(this.length * factor);
    this.show(this.from + (this.length - length) * anchor, length);
  }

  /** @param {number} views how far, in widths of the view */
  pan(views) {
    this.show(this.from + views * this.length, this.length);
  }

  /** @param {number} from @param {number} until */
  fit(from, until) {
    const margin = (until - from) * MARGIN;
    this.show(from - margin, until - from + 2 * margin);
  }

  /** @param {number} span */
  laneOf(span) {
    return this.lanes.find(lane => lane.holds(span));
  }

  /** Where a span is drawn. @param {number} span @returns {[number, number]} */
  timesOf(span) {
    const lane = this.laneOf(span);
    return lane ? [lane.left(span), lane.right(span)] : [0, 0];
  }

  /** The span that has an id, or -1. @param {number} id */
  spanWithId(id) {
    for (const { spans, first, end } of this.lanes) {
      const at = spans.id.subarray(first, end).indexOf(id);
      if (at >= 0) return first + at;
    }
    return -1;
  }

  /** @param {number} span */
  shows(span) {
    const [start, end] = this.timesOf(span);
    return end >= this.from && start <= this.from + this.length;
  }

  /** Pans to a span if it is out of view. @param {number} span @param {number} length */
  reveal(span, length = this.length) {
    const [start, end] = this.timesOf(span);
    if (length !== this.length || !this.shows(span)) {
      this.show(start - Math.max(length - (end - start), length / 4) / 2, length);
    }
  }

  /** The same, and zooms in if the span is too narrow to see. @param {number} span */
  zoomToSee(span) {
    const [start, end] = this.timesOf(span);
    const narrow = end > start && end - start < this.length / 200;
    this.reveal(span, narrow ? this.allowed((end - start) * 20) : this.length);
  }
}
