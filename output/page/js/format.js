// format.js: times, counts and places as people read them.
import { UNIT } from './data.js';

/** @typedef {import('./data.js').Metadata['unit']} Unit */

/** @type {[number, string][]} */
const TIME_UNITS = [[1e12, 's'], [1e9, 'ms'], [1e6, 'µs'], [1e3, 'ns']];
const GROUPED = new Intl.NumberFormat('en-US');

/** @param {number | bigint} count */
export const showCount = count => GROUPED.format(count);

/** @param {number} count @param {string} noun */
export const showPlural = (count, noun) => `${showCount(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Marks a lower bound. @param {string} text @param {unknown} partial */
export const showBound = (text, partial) => (partial ? `≥${text}` : text);

/** @param {number} ratio */
export const showPercent = ratio => `${(100 * (ratio || 0)).toFixed(1)}%`;

/** To three digits: "1.23 µs". @param {number} time @param {Unit} unit @returns {string} */
export function showTime(time, unit) {
  if (time < 0) return `−${showTime(-time, unit)}`;
  if (unit === 'instructions') return `${showCount(Math.round(time / UNIT))} insn`;
  const rounded = Number(time.toPrecision(3));
  const [size, name] = TIME_UNITS.find(([least]) => rounded >= least) ?? [UNIT, 'ns'];
  const decimals = rounded >= 100 * size || !rounded ? 0 : rounded >= 10 * size ? 1 : 2;
  return `${(rounded / size).toFixed(decimals)} ${name}`;
}

/** For a column, which has no room to repeat that it counts instructions.
 * @param {number} time @param {Unit} unit */
export const showBrief = (time, unit) => showTime(time, unit).replace(' insn', '');

/** With every digit, as `calls` has it: "1,234.567 ns". @param {number | bigint} time
 * @param {Unit} unit @returns {string} */
export function showExact(time, unit) {
  if (time < 0) return `−${showExact(-time, unit)}`;
  const whole = typeof time === 'bigint' ? time : BigInt(Math.round(time));
  const decimals = `.${String(whole % 1000n).padStart(3, '0')}`.replace(/\.?0+$/, '');
  return `${showCount(whole / 1000n)}${decimals} ${unit === 'ns' ? 'ns' : 'insn'}`;
}

/** A multiple of `step`, with the digits that tell it from its neighbours.
 * @param {number} time @param {number} step @param {number} largest of them @param {Unit} unit */
export function showTick(time, step, largest, unit) {
  if (unit === 'instructions') return showExact(time, unit);
  const [size, name] =
    TIME_UNITS.find(([least]) => Math.min(step * 10, largest) >= least) ?? [UNIT, 'ns'];
  return `${showCount(time / size)} ${name}`;
}

/** @param {string} path */
export const baseName = path => path.slice(path.lastIndexOf('/') + 1);

/** @param {import('./data.js').Place} place */
export const showPlace = ({ file, line }) => (file ? `${file}:${line}` : '');
