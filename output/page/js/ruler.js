// ruler.js: the ruler, its grid, and a measurement on it.
import { showExact, showTick, showTime } from './format.js';
import { nearView, RULER, xOf } from './marks.js';
import { UNIT } from './spans.js';

/** @typedef {import('./painter.js').Scene} Scene */

const TICK_SPACING = 90;

/** The same view in the true time of a lane, which may be drawn magnified.
 * @param {Scene} scene @param {import('./lanes.js').Lane} lane @returns {Scene} */
export function sceneOfLane(scene, { magnified }) {
  return { ...scene, from: scene.from / magnified, scale: scene.scale * magnified };
}

/** Round times in view, a label apart. @param {Scene} scene */
function ticksOf({ from, scale, width, recording }) {
  const least = Math.max(TICK_SPACING / scale, recording.unit === 'ns' ? 1 : UNIT);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find(factor => power * factor >= least) ?? 10);
  const first = Math.max(0, Math.ceil(from / step));
  const count = Math.floor((from + width / scale) / step) - first + 1;
  return { step, times: Array.from({ length: Math.max(0, count) }, (_, i) => (first + i) * step) };
}

/** @param {Scene} scene @param {number} top @param {number} bottom */
export function drawGrid(scene, top, bottom) {
  scene.context.fillStyle = scene.theme.grid;
  for (const time of ticksOf(scene).times) {
    scene.context.fillRect(Math.round(xOf(scene, time)), top, 1, bottom - top);
  }
}

/** Far into a snapshot, only the first label is a whole time; the others count on from it.
 * @param {Scene} scene @param {number} y */
export function drawRuler(scene, y) {
  const { context, theme, width, recording: { unit } } = scene, { step, times } = ticksOf(scene);
  context.fillStyle = theme.back;
  context.fillRect(0, y, width, RULER);
  context.fillStyle = theme.line;
  context.fillRect(0, y + RULER - 1, width, 1);
  context.font = theme.sans;
  const relative = times[0] / step >= 1000, last = times[times.length - 1];
  let taken = -Infinity;
  for (const time of times) {
    const x = Math.round(xOf(scene, time));
    context.fillStyle = theme.line;
    context.fillRect(x, y + 6, 1, RULER - 6);
    if (x < taken) continue;
    const counted = relative && time !== times[0];
    const label = counted ? `+${showTick(time - times[0], step, last - times[0], unit)}`
      : showTick(time, step, last, unit);
    context.fillStyle = relative && !counted ? theme.ink : theme.faint;
    context.fillText(label, x + 5, y + RULER / 2 + 1);
    taken = x + 5 + context.measureText(label).width;
  }
}

/** @param {Scene} scene @param {import('./viewport.js').Measure} measure
 * @param {number} y of its ruler @param {number} bottom */
export function drawMeasure(scene, { ends, length }, y, bottom) {
  const { context, theme, recording: { unit } } = scene;
  const [left, right] = ends.map(({ time }) => nearView(scene, xOf(scene, time)));
  if (right < 0 || left > scene.width) return;
  context.fillStyle = theme.back;
  context.fillRect(left, y, right - left, RULER - 3);
  context.fillStyle = theme.accent;
  context.globalAlpha = 0.12;
  context.fillRect(left, y, right - left, bottom - y);
  context.globalAlpha = 1;
  context.fillRect(left, y, 1, bottom - y);
  context.fillRect(right - 1, y, 1, bottom - y);
  context.fillRect(left, y + RULER / 2, right - left, 1);
  context.font = `600 ${theme.sans}`;
  const label = length < 100 * UNIT ? showExact(length, unit) : showTime(length, unit);
  const across = context.measureText(label).width + 12;
  const x = Math.max(0, Math.min(scene.width - across, (left + right - across) / 2));
  context.fillRect(x, y + 3, across, RULER - 6);
  context.fillStyle = theme.back;
  context.fillText(label, x + 6, y + RULER / 2 + 1);
}

/** A bracket around the edge that a measurement snapped to.
 * @param {Scene} scene @param {import('./viewport.js').Snap} snap
 * @param {number} y @param {number} height of the span's row */
export function drawSnap(scene, { time, edge }, y, height) {
  const { context } = scene, x = nearView(scene, xOf(scene, time));
  const inward = edge === 'start' ? 1 : -1;
  context.fillStyle = scene.theme.accent;
  context.fillRect(x, y - 2, 3 * inward, height + 3);
  for (const top of [y - 2, y + height - 2]) context.fillRect(x, top, 9 * inward, 3);
}
