// marks.js: what a chart draws around its spans: headings, gaps, missing trace and outlines.
import { MERGED } from './spans.js';

/**
 * @typedef {import('./painter.js').Scene} Scene
 * @typedef {import('./lanes.js').Lane} Lane
 */

export const RULER = 22, HEADING = 22, ROW = 18;

/** @param {Scene} scene @param {number} time */
export const xOf = (scene, time) => (time - scene.from) * scene.scale;

/** Keeps a coordinate where the canvas is still precise. @param {Scene} scene @param {number} x */
export const nearView = (scene, x) => Math.round(Math.max(-8, Math.min(scene.width + 8, x)));

/** @param {Scene} scene @param {Lane} lane @param {number} span */
function edgesOf(scene, lane, span) {
  const left = nearView(scene, xOf(scene, lane.left(span)));
  const right = nearView(scene, xOf(scene, lane.right(span)));
  return [left, Math.max(right, left + 3)];
}

/** @param {Scene} scene @param {Lane} lane @param {number} y */
export function drawHeading({ context, theme, width }, lane, y) {
  const middle = y + HEADING / 2 - 1;
  context.fillStyle = theme.panel;
  context.fillRect(0, y, width, HEADING - 3);
  context.font = `600 ${theme.sans}`;
  context.fillStyle = theme.ink;
  context.fillText(lane.title, 24, middle);
  const after = 32 + context.measureText(lane.title).width;
  context.font = theme.sans;
  context.fillStyle = theme.faint;
  context.fillText(lane.folded ? '▸' : '▾', 11, middle);
  context.fillText(lane.note, after, middle);
}

/** Visits the spans of a row that are in view, but only one for each few pixels.
 * @param {Scene} scene @param {Lane} lane @param {Uint32Array} row
 * @param {(span: number, left: number, right: number) => void} visit */
function eachInView(scene, lane, row, visit) {
  for (let at = lane.seek(row, scene.from); at < row.length;) {
    const [left, right] = edgesOf(scene, lane, row[at]);
    if (left > scene.width) break;
    visit(row[at], left, right);
    at = Math.max(at + 1, lane.seek(row, scene.from + right / scene.scale));
  }
}

/** A gap shows however short it is. Its edges run through its lane, and its hatching through the
 * rows below its callers, which live through it. Merged spans that hold one get only a line.
 * @param {Scene} scene @param {Lane} lane @param {number} y @param {number} height
 * @param {number} row the height of one, or 0 to hatch all */
export function drawGaps(scene, lane, y, height, row) {
  const { context, theme } = scene;
  eachInView(scene, lane, lane.marked(scene.recording.functions).gaps, (span, left, right) => {
    const above = Math.min(height, (lane.depthOf(span) + 1) * row);
    context.fillStyle = theme.gap;
    context.fillRect(left, y, 1, height);
    if (lane.spans.flags[span] & MERGED) return;
    context.fillRect(right - 1, y, 1, height);
    context.fillStyle = theme.textures.gap;
    context.fillRect(left, y + above, right - left, height - above);
  });
}

/** @param {Scene} scene @param {Lane} lane @param {number} y of its first row */
export function drawMerged(scene, lane, y) {
  const { context } = scene;
  context.beginPath();
  eachInView(scene, lane, lane.marked(scene.recording.functions).merged, (span, left, right) => {
    context.rect(left, y + lane.depthOf(span) * ROW, right - left, ROW - 1);
  });
  context.fillStyle = scene.theme.textures.merged;
  context.fill();
}

/** Marks the time before and after a thread's trace, which must not pass for idle time.
 * @param {Scene} scene @param {Lane} lane @param {number} top @param {number} bottom */
export function drawUntraced(scene, lane, top, bottom) {
  const { context, theme, width } = scene, { track } = lane;
  if (!track) return;
  const [start, end] = [track.from, track.until].map(time => xOf(scene, lane.place(time)));
  const why = track.wrapped ? ': the ring buffer does not reach back this far' : '';
  /** @type {[number, number, string[]][]} */
  const parts = [[0, Math.min(start, width), [`no trace${why}`, 'no trace']],
    [Math.max(end, 0), width, ['no trace']]];
  context.font = theme.sans;
  for (const [left, right, labels] of parts.filter(([a, b]) => b > a)) {
    context.fillStyle = theme.textures.untraced;
    context.fillRect(left, top, right - left, bottom - top);
    const label = labels.find(each => context.measureText(each).width + 16 < right - left);
    context.fillStyle = theme.faint;
    if (label) context.fillText(label, left + 8, top + ROW / 2);
  }
}

/** @param {Scene} scene @param {Lane} lane @param {number} span @param {number} y
 * @param {string} colour @param {number} thickness */
export function drawOutline(scene, lane, span, y, colour, thickness) {
  const [left, right] = edgesOf(scene, lane, span), half = thickness / 2;
  scene.context.strokeStyle = colour;
  scene.context.lineWidth = thickness;
  scene.context.strokeRect(left + half - 1, y + half - 1, right - left + 1 - thickness,
    ROW + 1 - thickness);
}

/** A bar along the ruler over the trigger call. @param {Scene} scene @param {Lane} lane
 * @param {number} span @param {number} y */
export function drawTrigger(scene, lane, span, y) {
  const [left] = edgesOf(scene, lane, span);
  const [, right] = edgesOf(scene, lane, lane.spans.last[span]);
  scene.context.fillStyle = scene.theme.trigger;
  scene.context.fillRect(left, y - 3, right - left, 3);
}
