// chart.js: the canvas on which every view is drawn, and what lies at each point of it.
import { byId, contextOf } from './dom.js';
import { drawArrow, drawSamples, sampleNear } from './events.js';
import {
  drawGaps, drawHeading, drawMerged, drawOutline, drawTrigger, drawUntraced, HEADING, ROW, RULER,
} from './marks.js';
import { Painter } from './painter.js';
import { drawGrid, drawMeasure, drawRuler, drawSnap, sceneOfLane } from './ruler.js';

/**
 * @typedef {import('./lanes.js').Lane} Lane
 * @typedef {import('./painter.js').Scene} Scene
 * @typedef {{lane: Lane, top: number, bottom: number}} Placed
 */

const LANE_GAP = 8;
const REACH = 3; // how many pixels from a span still count as on it

/** @param {Lane} lane */
const rowsShown = lane => (lane.folded ? 0 : lane.rows.length);

/** A magnified lane has a ruler of its own above it. @param {Lane} lane */
const ownRuler = lane => (lane.magnified > 1 ? RULER : 0);

/** A heading stays in view for as long as its lane does. @param {Placed} placed */
const headingTop = ({ top, bottom }) => Math.min(Math.max(top, RULER), bottom - HEADING);

export class Chart {
  /**
   * @param {import('./types.js').Recording} recording @param {import('./theme.js').Theme} theme
   * @param {import('./viewport.js').Viewport} view @param {(scene: Scene) => void} onDraw
   */
  constructor(recording, theme, view, onDraw) {
    this.recording = recording;
    this.theme = theme;
    this.view = view;
    this.onDraw = onDraw;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId('chart'));
    this.scroller = byId('scroller');
    this.painter = new Painter();
    /** @type {Uint8Array | null} by function: those that stand out from the rest */
    this.highlight = null;
    this.hovered = -1;
    this.width = 0;
    this.height = 0;
    this.pending = false;
    // The scroll bar reports our own moves too, a frame late, when they may be out of date.
    this.scrollSet = 0;
    this.scroller.addEventListener('scroll', () => {
      if (this.scroller.scrollTop !== this.scrollSet) this.scrollTo(this.scroller.scrollTop);
    });
    new ResizeObserver(() => this.redraw()).observe(this.scroller);
  }

  /** Where each lane lies, counted from the top of the canvas. @returns {Placed[]} */
  layout() {
    let y = RULER - this.view.scroll;
    return this.view.lanes.map(lane => {
      const top = y += ownRuler(lane);
      y += HEADING + rowsShown(lane) * ROW + (lane.folded ? 0 : LANE_GAP);
      return { lane, top, bottom: y };
    });
  }

  /** @param {number} offset */
  scrollTo(offset) {
    this.view.scroll = Math.max(0, Math.round(offset));
    this.redraw();
  }

  /** The top of a span's row. @param {number} span */
  rowTop(span) {
    const placed = this.layout().find(({ lane }) => lane.holds(span));
    return placed ? placed.top + HEADING + placed.lane.depthOf(span) * ROW : NaN;
  }

  /** Scrolls until a span's row is in view, and some of those below. @param {number} span */
  scrollToSpan(span) {
    const lane = this.view.laneOf(span);
    if (!lane) return;
    lane.folded = false;
    const y = this.rowTop(span), height = this.scroller.clientHeight, highest = RULER + HEADING;
    const hidden = y < highest || y + 2 * ROW > height;
    this.scrollTo(this.view.scroll + (hidden ? y - Math.max(highest, height / 3) : 0));
  }

  /** @param {number} x */
  timeAt(x) {
    return this.view.from + x / this.width * this.view.length;
  }

  /** The lane whose time applies at a height, even on a ruler or below the last lane.
   * @param {number} y */
  laneAt(y) {
    const layout = this.layout();
    return (layout.find(({ bottom }) => Math.max(y, RULER) < bottom) ?? layout[layout.length - 1]);
  }

  /** @param {number} x @param {number} y */
  at(x, y) {
    const { lane, top, bottom } = this.laneAt(y), time = this.timeAt(x);
    const inside = y >= Math.max(top, RULER) && y < bottom;
    const heading = inside && y < Math.max(top, RULER) + HEADING;
    const depth = Math.floor((y - top - HEADING) / ROW);
    const reach = REACH / this.width * this.view.length;
    const span = inside && !heading ? lane.spanAt(depth, time, reach) : -1;
    return { lane, heading, span, sample: heading ? sampleNear(lane, time, reach) : undefined };
  }

  /** The highlight, unless it would dim all that this view has. */
  standingOut() {
    const { highlight, view } = this;
    return highlight && view.lanes.some(lane => lane.rowsOf(highlight).some(row => row.length))
      ? highlight : null;
  }

  redraw() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => {
      this.pending = false;
      this.draw();
    });
  }

  resize() {
    const { view, scroller, canvas } = this;
    this.height = scroller.clientHeight;
    const extent = Math.max(this.height, (this.layout().pop()?.bottom ?? 0) + view.scroll);
    byId('extent').style.height = `${extent}px`;
    view.scroll = Math.min(view.scroll, extent - this.height);
    if (Math.abs(scroller.scrollTop - view.scroll) >= 1) scroller.scrollTop = view.scroll;
    this.scrollSet = scroller.scrollTop;
    this.width = scroller.clientWidth;
    canvas.style.width = `${this.width}px`;
    canvas.style.height = `${this.height}px`;
  }

  /** @param {Placed[]} visible @param {(lane: Lane) => Uint32Array[]} rowsOf */
  rowsInView(visible, rowsOf) {
    return visible.flatMap(({ lane, top }) => {
      const first = Math.max(0, Math.floor((RULER - top - HEADING) / ROW));
      const end = Math.min(rowsShown(lane), Math.ceil((this.height - top - HEADING) / ROW));
      return rowsOf(lane).slice(first, Math.max(first, end))
        .map((spans, i) => ({ lane, spans, y: top + HEADING + (first + i) * ROW }));
    });
  }

  /** @param {Scene} scene @param {Placed[]} visible */
  drawSpans(scene, visible) {
    const { painter } = this, { context } = scene, highlight = this.standingOut();
    const open = visible.filter(({ lane }) => lane.track && !lane.folded);
    for (const placed of open.filter(({ lane }) => lane.isThread)) {
      drawUntraced(scene, placed.lane, headingTop(placed) + HEADING, placed.bottom - LANE_GAP);
    }
    context.globalAlpha = highlight ? 0.36 : 1;
    painter.draw(scene, this.rowsInView(visible, lane => lane.rows), ROW - 1, 0.4, () => {
      for (const { lane, top } of open) drawMerged(scene, lane, top + HEADING);
    });
    context.globalAlpha = 1;
    if (highlight) {
      painter.draw(scene, this.rowsInView(visible, lane => lane.rowsOf(highlight)), ROW - 1, 1);
    }
    for (const { lane, top } of open) {
      drawGaps(scene, lane, top + HEADING, lane.rows.length * ROW, ROW);
    }
  }

  /** Each wake-up has an arrow; a preemption has one only while it is selected.
   * @param {Scene} scene */
  drawArrows(scene) {
    const { view, recording: { wakeups, sites, spans } } = this;
    /** @param {Lane} lane @param {number} span */
    const middle = (lane, span) =>
      this.rowTop(span) + (lane.folded ? -lane.depthOf(span) * ROW - HEADING / 2 : ROW / 2);
    for (const { span, source, time, inferred } of wakeups) {
      const waiter = view.laneOf(span), other = view.laneOf(source);
      if (!waiter?.isThread || !other) continue;
      const there = { time: other.place(time), y: middle(other, source) }, y = middle(waiter, span);
      if (sites[spans.site[span]].detail !== 'preempted') {
        drawArrow(scene, there, { time: waiter.right(span), y }, inferred);
      } else if (span === view.selected) {
        drawArrow(scene, { time: waiter.left(span), y }, there, inferred);
      }
    }
  }

  /** With two scales in view, it covers only the lane that it is true of.
   * @param {Scene} scene @param {import('./viewport.js').Measure} measure */
  drawMeasure(scene, measure) {
    const placed = this.layout().find(({ lane }) => lane === measure.lane);
    if (placed && this.view.lanes.some(ownRuler)) {
      drawMeasure(scene, measure, Math.max(0, placed.top - RULER), placed.bottom);
    } else {
      drawMeasure(scene, measure, 0, this.height);
    }
    for (const snap of measure.ends.filter(({ span }) => span >= 0)) {
      drawSnap(scene, snap, this.rowTop(snap.span), ROW);
    }
  }

  /** @param {Scene} scene @param {number} span @param {string} colour @param {number} thickness */
  outline(scene, span, colour, thickness) {
    const lane = this.view.laneOf(span);
    if (lane && !lane.folded) drawOutline(scene, lane, span, this.rowTop(span), colour, thickness);
  }

  draw() {
    this.resize();
    const { view, theme, recording, width, height } = this;
    if (!width || !height) return;
    const context = contextOf(this.canvas, width, height);
    const scene = { context, recording, theme, width, from: view.from, scale: width / view.length };
    const visible =
      this.layout().filter(({ top, bottom }) => bottom > RULER && top < height + RULER);
    context.fillStyle = theme.back;
    context.fillRect(0, 0, width, height);
    for (const { lane, top, bottom } of visible) {
      const isLast = lane === view.lanes[view.lanes.length - 1];
      drawGrid(sceneOfLane(scene, lane), top, isLast ? height : bottom);
    }
    this.drawSpans(scene, visible);
    this.outline(scene, view.trigger, theme.trigger, 2);
    this.outline(scene, this.hovered, theme.ink, 1);
    if (view.selected !== view.trigger) this.outline(scene, view.selected, theme.ink, 2);
    for (const placed of visible) {
      drawHeading(scene, placed.lane, headingTop(placed));
      drawSamples(scene, placed.lane, headingTop(placed) + HEADING);
    }
    if (view.lanes[0].isThread) this.drawArrows(scene);
    drawRuler(scene, 0);
    for (const { lane, top } of visible.filter(placed => ownRuler(placed.lane))) {
      drawRuler(sceneOfLane(scene, lane), Math.max(0, top - RULER));
    }
    const fired = view.laneOf(view.trigger);
    if (fired) drawTrigger(scene, fired, view.trigger, RULER);
    if (view.measure) this.drawMeasure(scene, view.measure);
    this.onDraw(scene);
  }
}
