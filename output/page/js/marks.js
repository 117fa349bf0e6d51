// marks.js: what a chart draws besides its spans: the ruler, headings, gaps and highlights.
import { UNIT } from './data.js';
import { byId, contextOf, element } from './dom.js';
import { showExact, showTick, showTime } from './format.js';
import { drawDottedEdge, drawCutEdge } from './painter.js';

/**
 * @typedef {import('./painter.js').Scene} Scene
 * @typedef {import('./lanes.js').Lane} Lane
 */

export const RULER = 22, HEADING = 22, ROW = 18;
const TICK_SPACING = 90;

/** @param {Scene} scene @param {number} time */
const xOf = (scene, time) => (time - scene.from) * scene.scale;

/** Keeps a coordinate where the canvas is still precise. @param {Scene} scene @param {number} x */
const nearView = (scene, x) => Math.round(Math.max(-8, Math.min(scene.width + 8, x)));

/** @param {Scene} scene @param {Lane} lane @param {number} span */
function edgesOf(scene, lane, span) {
  const left = nearView(scene, xOf(scene, lane.left(span)));
  const right = nearView(scene, xOf(scene, lane.right(span)));
  return [left, Math.max(right, left + 3)];
}

/** Round times in view, a label apart. @param {Scene} scene */
function ticksOf({ from, scale, width, recording }) {
  const least = Math.max(TICK_SPACING / scale, recording.unit === 'ns' ? 1 : UNIT);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find(factor => power * factor >= least) ?? 10);
  const first = Math.max(0, Math.ceil(from / step));
  const count = Math.floor((from + width / scale) / step) - first + 1;
  return { step, times: Array.from({ length: count }, (_, i) => (first + i) * step) };
}

/** @param {Scene} scene @param {number} height */
export function drawGrid(scene, height) {
  scene.context.fillStyle = scene.theme.grid;
  for (const time of ticksOf(scene).times) {
    scene.context.fillRect(Math.round(xOf(scene, time)), RULER, 1, height);
  }
}

/** Far into a snapshot, only the first label is a whole time; the others count on from it.
 * @param {Scene} scene */
export function drawRuler(scene) {
  const { context, theme, width, recording: { unit } } = scene, { step, times } = ticksOf(scene);
  context.fillStyle = theme.back;
  context.fillRect(0, 0, width, RULER);
  context.fillStyle = theme.line;
  context.fillRect(0, RULER - 1, width, 1);
  context.font = theme.sans;
  const relative = times[0] / step >= 1000, last = times[times.length - 1];
  let taken = -Infinity;
  for (const time of times) {
    const x = Math.round(xOf(scene, time));
    context.fillStyle = theme.line;
    context.fillRect(x, 6, 1, RULER - 6);
    if (x < taken) continue;
    const counted = relative && time !== times[0];
    const label = counted ? `+${showTick(time - times[0], step, last - times[0], unit)}`
      : showTick(time, step, last, unit);
    context.fillStyle = relative && !counted ? theme.ink : theme.faint;
    context.fillText(label, x + 5, RULER / 2 + 1);
    taken = x + 5 + context.measureText(label).width;
  }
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

/** A gap runs through every row of its lane, and shows however short it is.
 * @param {Scene} scene @param {Lane} lane @param {number} y @param {number} height
 * @param {number} labelled how much at the top is left to the gap's own span */
export function drawGaps(scene, lane, y, height, labelled) {
  const { context, theme } = scene, gaps = lane.gaps(scene.recording.functions);
  for (let at = lane.seek(gaps, scene.from); at < gaps.length;) {
    const [left, right] = edgesOf(scene, lane, gaps[at]);
    if (left > scene.width) break;
    context.fillStyle = theme.textures.gap;
    context.fillRect(left, y + labelled, right - left, Math.max(0, height - labelled));
    context.fillStyle = theme.gap;
    context.fillRect(left, y, 1, height);
    context.fillRect(right - 1, y, 1, height);
    at = Math.max(at + 1, lane.seek(gaps, scene.from + right / scene.scale));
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

/** @param {Scene} scene @param {import('./viewport.js').Measure} measure
 * @param {number} height */
export function drawMeasure(scene, { from, until, length }, height) {
  const { context, theme, recording: { unit } } = scene;
  const [left, right] = [from, until].map(time => nearView(scene, xOf(scene, time)));
  if (right < 0 || left > scene.width) return;
  context.fillStyle = theme.back;
  context.fillRect(left, 0, right - left, RULER - 3);
  context.fillStyle = theme.accent;
  context.globalAlpha = 0.12;
  context.fillRect(left, 0, right - left, height);
  context.globalAlpha = 1;
  context.fillRect(left, 0, 1, height);
  context.fillRect(right - 1, 0, 1, height);
  context.fillRect(left, RULER / 2, right - left, 1);
  context.font = `600 ${theme.sans}`;
  const label = length < 100 * UNIT ? showExact(length, unit) : showTime(length, unit);
  const across = context.measureText(label).width + 12;
  const x = Math.max(0, Math.min(scene.width - across, (left + right - across) / 2));
  context.fillRect(x, 3, across, RULER - 6);
  context.fillStyle = theme.back;
  context.fillText(label, x + 6, RULER / 2 + 1);
}

/** Explains each texture that the recording needs.
 * @param {import('./data.js').Recording} recording @param {import('./theme.js').Theme} theme */
export function showLegend({ functions, source }, theme) {
  /** @param {string} label @param {string | CanvasGradient} fill
   * @param {(context: CanvasRenderingContext2D) => void} [finish] */
  const entry = (label, fill, finish) => {
    const context = contextOf(element('canvas', {}), 24, 12);
    context.fillStyle = fill;
    context.fillRect(0, 0, 24, 12);
    finish?.(context);
    return element('li', {}, context.canvas, label);
  };
  const code = theme.colours[functions.findIndex(each => each.kind === 'code')] ?? theme.accent;
  const entries = [entry('measured code', code)];
  if (source !== 'step') {
    const fade = contextOf(element('canvas', {}), 1, 1).createLinearGradient(-3, 0, 16, 0);
    fade.addColorStop(0, theme.back);
    fade.addColorStop(1, code);
    entries.push(entry('estimated edge', fade, context => {
      context.fillStyle = theme.faint;
      drawDottedEdge(context, 0, 0, 12);
    }));
  }
  entries.push(entry('goes on beyond the trace', code, context => {
    context.fillStyle = theme.back;
    drawCutEdge(context, 24, 0, 12, -5);
  }));
  for (const [kind, texture] of Object.entries(theme.textures)) {
    const fn = functions.findIndex(each => each.kind === kind);
    if (fn < 0) continue;
    entries.push(entry(kind === 'held' ? 'held by tickwise' : kind, theme.colours[fn], context => {
      context.fillStyle = texture;
      context.fillRect(0, 0, 24, 12);
    }));
  }
  const hint = 'wheel or W/S to zoom · Shift-drag or A/D to pan · drag to measure';
  byId('legend').replaceChildren(...entries, element('li', {}, hint));
}
