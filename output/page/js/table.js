// table.js: the sortable table of functions.
import { button, byId, element, moveFocusWithKeys, withShare } from './dom.js';
import { showBound, showBrief, showCount, showExact, showPercent, showSampled } from './format.js';

/**
 * @typedef {import('./types.js').Cost} Cost
 * @typedef {import('./figures.js').Figures} Figures
 *
 * @typedef {object} Column
 * @property {string} title
 * @property {(cost: Cost) => number | string} key to sort by
 * @property {(cost: Cost) => HTMLElement} cell
 * @property {boolean} [spare] a narrow panel does without it
 */

const PAGE_OF_ROWS = 200;
const SELF = 2; // the column that it is first sorted by

/** @param {Figures} figures @returns {Column[]} */
function eventColumns({ recording: { events }, profile: { costs } }) {
  return events.map(({ name, period }, event) => ({
    title: event ? name : 'Faults',
    spare: true,
    key: (/** @type {Cost} */ cost) => cost.samples[event],
    cell: (/** @type {Cost} */ { samples, partial, samplesPartial }) => element('td', {},
      samples[event] ? showSampled(samples[event], period, partial || samplesPartial) : ''),
  })).filter(column => costs.some(column.key));
}

/** @param {Figures} figures @param {import('./theme.js').Theme} theme @returns {Column[]} */
function columnsOf(figures, theme) {
  const { functions, unit } = figures.recording, inUnit = unit === 'ns' ? '' : ' insn';
  /** @param {number} time @param {boolean} partial */
  const timeCell = (time, partial) =>
    element('td', { title: showExact(time, unit) }, showBound(showBrief(time, unit), partial));
  /** @param {Cost} cost */
  const share = ({ fn, self }) => (figures.counts(fn) ? self / figures.whole : -1);
  /** @param {Cost} cost */
  const nameCell = ({ fn }) => {
    const { name, fullName, image, inlined } = functions[fn];
    const title = `${fullName || name}${inlined ? ', inlined' : ''}\n${image}`;
    return element('td', { class: inlined ? 'name inlined' : 'name', title },
      theme.swatch(fn), name);
  };
  return [
    { title: 'Function', key: cost => functions[cost.fn].name, cell: nameCell },
    { title: 'Calls', key: cost => cost.calls,
      cell: cost => element('td', {}, showBound(showCount(cost.calls), cost.partial)) },
    { title: `Self${inUnit}`, key: share, cell: cost => timeCell(cost.self, cost.partial) },
    { title: figures.onCpu ? '% CPU' : 'Self %', key: share, spare: true,
      cell: cost => withShare(element('td', { class: 'share' },
        figures.counts(cost.fn) ? showPercent(share(cost)) : '–'), Math.max(0, share(cost))) },
    { title: `Total${inUnit}`, key: cost => cost.total,
      cell: cost => timeCell(cost.total, cost.partial) },
    ...eventColumns(figures),
  ];
}

export class FunctionTable {
  /** @param {(fn: number) => void} onChoose */
  constructor(onChoose) {
    this.onChoose = onChoose;
    /** @type {Cost[]} */
    this.costs = [];
    /** @type {Column[]} */
    this.columns = [];
    this.sortedBy = SELF;
    this.descending = true;
    this.limit = PAGE_OF_ROWS;
    /** @type {Uint8Array | null} by function */
    this.filter = null;
    /** @type {Map<number, HTMLElement>} by function */
    this.rows = new Map();
    this.current = -1;
  }

  /** @param {Figures} figures @param {import('./theme.js').Theme} theme */
  fill(figures, theme) {
    this.costs = figures.profile.costs;
    this.columns = columnsOf(figures, theme);
    if (this.sortedBy >= this.columns.length) this.sortedBy = SELF;
    this.show();
  }

  /** @param {Column} column @param {number} index */
  heading({ title }, index) {
    const cell = element('th', { scope: 'col', title }, button(title, () => {
      this.descending = index === this.sortedBy ? !this.descending : index > 0;
      this.sortedBy = index;
      this.show();
      /** @type {HTMLElement} */ (byId('table').querySelector('[aria-sort] button')).focus();
    }));
    if (index === this.sortedBy) {
      cell.setAttribute('aria-sort', this.descending ? 'descending' : 'ascending');
    }
    return cell;
  }

  /** @param {(column: Column, index: number) => HTMLElement} cellOf */
  line(cellOf) {
    return element('tr', {}, ...this.columns.map((column, index) => {
      const cell = cellOf(column, index);
      cell.classList.toggle('spare', Boolean(column.spare));
      return cell;
    }));
  }

  /** @param {Cost} cost */
  row(cost) {
    const row = this.line(column => column.cell(cost));
    row.addEventListener('click', () => this.onChoose(cost.fn));
    row.addEventListener('keydown', event => {
      if (event.key !== 'Enter' && event.key !== ' ') return;
      event.preventDefault();
      this.onChoose(cost.fn);
    });
    return row;
  }

  showMore() {
    const shown = this.limit;
    this.limit += 5 * PAGE_OF_ROWS;
    this.show();
    [...this.rows.values()][shown].focus();
  }

  show() {
    const { key } = this.columns[this.sortedBy], sign = this.descending ? -1 : 1;
    const costs = this.costs.filter(cost => !this.filter || this.filter[cost.fn])
      .sort((a, b) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
    this.rows = new Map(costs.slice(0, this.limit).map(cost => [cost.fn, this.row(cost)]));
    const rows = [...this.rows.values()], panel = byId('table');
    moveFocusWithKeys(rows, 'ArrowUp', 'ArrowDown');
    panel.replaceChildren(element('table', {},
      element('thead', {}, this.line((column, index) => this.heading(column, index))),
      element('tbody', {}, ...rows)));
    if (!costs.length) panel.append(element('p', { class: 'faint' }, 'No function matches.'));
    if (costs.length > this.limit) {
      panel.append(button(`Show more of ${showCount(costs.length)}`, () => this.showMore()));
    }
    this.mark(this.current);
  }

  /** @param {number} fn */
  mark(fn) {
    this.rows.get(this.current)?.removeAttribute('aria-current');
    this.current = fn;
    this.rows.get(fn)?.setAttribute('aria-current', 'true');
  }
}
