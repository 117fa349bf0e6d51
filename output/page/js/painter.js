// painter.js: draws rows of spans in a time that depends on the pixels, not on the spans.
//
// Each row is first made as one line of pixels, which is then stretched. Spans too narrow to see
// are passed over by bisection; only the wide ones get a label, a texture or a marked edge.
import {
  CUT, CUT_END, CUT_START, END_ESTIMATED, INLINED, LOWER_BOUND, MERGED, START_ESTIMATED, UNCERTAIN,
} from './spans.js';
import { element } from './dom.js';
import { showPlural, showTime } from './format.js';

/**
 * @typedef {import('./lanes.js').Lane} Lane
 * @typedef {import('./theme.js').Theme} Theme
 *
 * @typedef {object} Scene What a frame is drawn from.
 * @property {CanvasRenderingContext2D} context
 * @property {import('./types.js').Recording} recording
 * @property {Theme} theme
 * @property {number} from the time at the left edge
 * @property {number} scale CSS pixels for each unit of time
 * @property {number} width in CSS pixels
 *
 * @typedef {{lane: Lane, spans: Uint32Array, y: number}} Row
 */

const NARROW = 2; // screen pixels
const SAMPLES = 2;
const DECORATED = 4; // CSS pixels
const PADDING = 4;

/** @type {WeakMap<Uint32Array, Float64Array>} */
const rowStarts = new WeakMap();

/** A row's spans lie far apart in memory, so searching them goes faster in a copy.
 * @param {import('./spans.js').Spans} spans @param {Uint32Array} row */
function startsOf({ start }, row) {
  let starts = rowStarts.get(row);
  if (!starts) {
    rowStarts.set(row, starts = new Float64Array(row.length));
    for (let i = 0; i < row.length; i++) starts[i] = start[row[i]];
  }
  return starts;
}

/** The first index after `at` whose start is not before a time, which is seldom far off.
 * @param {Float64Array} starts @param {number} at @param {number} time */
function firstFrom(starts, at, time) {
  let step = 1;
  for (; at + step < starts.length && starts[at + step] < time; step *= 2) at += step;
  for (step >>= 1; step; step >>= 1) {
    if (at + step < starts.length && starts[at + step] < time) at += step;
  }
  return at + 1;
}

/** The line of pixels of one row. */
class PixelRow {
  /** @param {Scene} scene @param {Lane} lane @param {Uint32Array} pixels */
  constructor(scene, lane, pixels) {
    this.spans = lane.spans;
    this.colours = scene.theme.pixels;
    this.pixels = pixels;
    this.from = scene.from / lane.magnified + lane.zero;
    this.scale = scene.scale * lane.magnified * pixels.length / scene.width;
  }

  /** An estimated edge fades over as much as the duration is uncertain. @param {number} span */
  fill(span) {
    const { spans, pixels, scale } = this;
    const exactLeft = (spans.start[span] - this.from) * scale;
    const left = Math.round(exactLeft);
    let right = Math.round(exactLeft + spans.duration[span] * scale);
    if (right - left > NARROW) right--;
    const colour = this.colours[spans.fn[span]], flags = spans.flags[span];
    pixels.fill(colour | 255 << 24, Math.max(left, 0), Math.max(right, 0));
    const fade = Math.min(edgeUncertainty(spans, span) * scale, (right - left) / 2);
    if (fade < NARROW) return;
    if (flags & START_ESTIMATED) {
      for (let x = Math.max(left, 0); x < Math.min(left + fade, pixels.length); x++) {
        pixels[x] = colour | 255 * (0.2 + 0.8 * (x - left) / fade) << 24;
      }
    }
    if (flags & END_ESTIMATED) {
      for (let x = Math.max(Math.ceil(right - fade), 0); x < Math.min(right, pixels.length); x++) {
        pixels[x] = colour | 255 * (0.2 + 0.8 * (right - x) / fade) << 24;
      }
    }
  }

  /**
   * Gives a pixel the colour of a long one among its spans, as strong as they are dense.
   * @param {number} x @param {Uint32Array} row @param {number} first @param {number} end
   * @param {number} faintest
   */
  blend(x, row, first, end, faintest) {
    const { duration, fn } = this.spans, count = end - first, samples = Math.min(count, SAMPLES);
    let longest = row[first], sum = 0;
    for (let i = 0; i < samples; i++) {
      const span = row[first + Math.floor(i * count / samples)];
      sum += duration[span];
      if (duration[span] > duration[longest]) longest = span;
    }
    const covered = Math.min(1, sum / samples * count * this.scale);
    this.pixels[x] = this.colours[fn[longest]] | 255 * (faintest + (1 - faintest) * covered) << 24;
  }

  /** Returns the spans that are wide. @param {Uint32Array} row @param {number} at the first in view
   * @param {number} faintest */
  draw(row, at, faintest) {
    const { duration } = this.spans, { from, scale } = this, wide = [];
    const starts = startsOf(this.spans, row);
    while (at < row.length) {
      const span = row[at], x = Math.floor((starts[at] - from) * scale);
      if (x >= this.pixels.length) break;
      if (duration[span] * scale >= NARROW) {
        this.fill(span);
        wide.push(span);
        at++;
        continue;
      }
      let end = firstFrom(starts, at, from + (x + 1) / scale);
      if (duration[row[end - 1]] * scale >= NARROW) end--;
      this.blend(Math.max(x, 0), row, at, end, faintest);
      at = end;
    }
    return wide;
  }
}

/** How far each estimated edge of a span may be off.
 * @param {import('./spans.js').Spans} spans @param {number} span */
function edgeUncertainty(spans, span) {
  const both = START_ESTIMATED | END_ESTIMATED;
  return (spans.most[span] - spans.least[span]) / ((spans.flags[span] & both) === both ? 2 : 1);
}

/** Draws a zigzag at an edge where the trace stops and the call does not.
 * @param {CanvasRenderingContext2D} context @param {number} x @param {number} y
 * @param {number} height @param {number} inward */
export function drawCutEdge(context, x, y, height, inward) {
  context.beginPath();
  for (let i = 0; i <= 6; i++) context.lineTo(x + (i % 2) * inward, y + height * i / 6);
  context.fill();
}

/** @param {CanvasRenderingContext2D} context @param {number} x @param {number} y
 * @param {number} height */
export function drawDottedEdge(context, x, y, height) {
  for (let down = 1; down < height; down += 4) context.fillRect(Math.round(x), y + down, 1, 2);
}

/** An inlined call has no frame of its own, so it hangs from its caller by a bar.
 * @param {CanvasRenderingContext2D} context @param {number} x @param {number} y
 * @param {number} across */
export function drawInlinedBar(context, x, y, across) {
  context.fillRect(x, y, across, 2);
}

/** The name of a span, with what a wait was for.
 * @param {import('./types.js').Recording} recording @param {import('./spans.js').Spans} spans
 * @param {number} span */
export function labelOf(recording, spans, span) {
  if (spans.flags[span] & MERGED) return `${showPlural(spans.mergedAt(span).spans, 'span')} merged`;
  const { name } = recording.functions[spans.fn[span]];
  const site = spans === recording.spans ? recording.sites[spans.site[span]] : undefined;
  if (!site?.detail) return name;
  const within = site.systemCall && site.systemCall !== site.detail ? ` in ${site.systemCall}` : '';
  return `${name} ${site.detail}${within}`;
}

/** Its texture and its edges. @param {Scene} scene @param {Row} row @param {number} span
 * @param {number} height */
function decorate({ context, recording, theme, from, scale, width }, { lane, y }, span, height) {
  const { spans } = lane, flags = spans.flags[span];
  const left = (lane.left(span) - from) * scale, right = (lane.right(span) - from) * scale;
  const x = Math.max(left, 0), across = Math.min(right, width) - x;
  if (across < DECORATED) return;
  const { kind } = recording.functions[spans.fn[span]];
  if (kind !== 'code' && !(flags & MERGED)) {
    const preempted = lane.track && recording.sites[spans.site[span]].detail === 'preempted';
    context.fillStyle = theme.textures[preempted ? 'preempted' : kind];
    context.fillRect(x, y, across - 1, height);
  }
  if (flags & INLINED) {
    context.fillStyle = theme.faint;
    drawInlinedBar(context, x, y, across - 1);
  }
  if (across <= 3 * DECORATED) return;
  context.fillStyle = theme.back;
  if (flags & CUT_START && left === x) drawCutEdge(context, left - 0.5, y, height, 5);
  if (flags & CUT_END && right <= width) drawCutEdge(context, right, y, height, -5);
  context.fillStyle = theme.faint;
  if (edgeUncertainty(spans, span) * lane.magnified * scale >= DECORATED) {
    if (flags & START_ESTIMATED && left === x) drawDottedEdge(context, left, y, height);
    if (flags & END_ESTIMATED && right <= width) drawDottedEdge(context, right - 2, y, height);
  }
}

/** Its name and its duration, as far as they fit. @param {Scene} scene @param {Row} row
 * @param {number} span @param {number} height @param {number} letter the width of one */
function write({ context, recording, theme, from, scale, width }, row, span, height, letter) {
  const { lane, y } = row, { spans } = lane, flags = spans.flags[span];
  const inset = PADDING + (flags & CUT_START ? 3 : 0);
  const x = Math.max((lane.left(span) - from) * scale, 0) + inset;
  const right = Math.min((lane.right(span) - from) * scale, width);
  const room = Math.floor((right - x - PADDING) / letter);
  if (room < 3) return;
  const { kind } = recording.functions[spans.fn[span]];
  let label = labelOf(recording, spans, span) + (flags & UNCERTAIN ? '?' : '');
  if (label.length > room) label = `${label.slice(0, room - 1)}…`;
  const bound = flags & (CUT | LOWER_BOUND) ? '≥' : '';
  const time =
    room > label.length + 9 ? bound + showTime(spans.duration[span], recording.unit) : '';
  const timed = time && room > label.length + time.length;
  if (kind !== 'code' || flags & MERGED) {
    context.fillStyle = theme.colours[spans.fn[span]];
    const letters = label.length + (timed ? time.length + 1 : 0);
    context.fillRect(x - 2, y + 2, letters * letter + 4, height - 4);
  }
  const middle = y + height / 2 + (flags & INLINED ? 1.5 : 0.5);
  context.fillStyle = kind === 'gap' ? theme.gap : theme.ink;
  context.fillText(label, x, middle);
  if (!timed) return;
  const alpha = context.globalAlpha;
  context.globalAlpha = alpha * 0.68;
  context.fillText(time, x + (label.length + 1) * letter, middle);
  context.globalAlpha = alpha;
}

export class Painter {
  constructor() {
    this.canvas = element('canvas', {});
  }

  /**
   * @param {Scene} scene @param {Row[]} rows @param {number} height of each
   * @param {number} faintest how strongly a span far narrower than a pixel still shows, up to 1
   * @param {() => void} [beneathLabels] draws what lies between the spans and their labels
   */
  draw(scene, rows, height, faintest, beneathLabels) {
    const { context } = scene, across = Math.round(scene.width * devicePixelRatio);
    if (!rows.length || !across) return;
    const image = new ImageData(across, rows.length), pixels = new Uint32Array(image.data.buffer);
    const wide = rows.map(({ lane, spans }, i) => {
      const line = new PixelRow(scene, lane, pixels.subarray(i * across, (i + 1) * across));
      return line.draw(spans, lane.seek(spans, scene.from), faintest);
    });
    if (this.canvas.width !== across || this.canvas.height < rows.length) {
      Object.assign(this.canvas, { width: across, height: rows.length });
    }
    this.canvas.getContext('2d')?.putImageData(image, 0, 0);
    context.imageSmoothingEnabled = false;
    rows.forEach(({ y }, i) => {
      context.drawImage(this.canvas, 0, i, across, 1, 0, y, scene.width, height);
    });
    if (height < 3 * PADDING) return;
    rows.forEach((row, i) => {
      for (const span of wide[i]) decorate(scene, row, span, height);
    });
    beneathLabels?.();
    context.font = scene.theme.mono;
    const letter = context.measureText('m').width;
    rows.forEach((row, i) => {
      for (const span of wide[i]) write(scene, row, span, height, letter);
    });
  }
}
