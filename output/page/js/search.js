// search.js: the search box, which finds functions by a part of their name.
import { byId } from './dom.js';

export class Search {
  /**
   * @param {import('./types.js').Recording} recording
   * @param {(matches: Uint8Array | null) => void} onChange gets the functions that match
   */
  constructor(recording, onChange) {
    this.onChange = onChange;
    this.input = /** @type {HTMLInputElement} */ (byId('search'));
    this.names = recording.functions.map(fn => `${fn.name}\n${fn.fullName}`.toLowerCase());
    /** @type {Uint8Array | null} by function */
    this.matches = null;
    this.input.addEventListener('input', () => this.update());
  }

  matchesAny() {
    return Boolean(this.matches?.includes(1));
  }

  update() {
    const wanted = this.input.value.trim().toLowerCase();
    this.matches =
      wanted ? Uint8Array.from(this.names, name => Number(name.includes(wanted))) : null;
    this.input.setAttribute('aria-invalid', String(Boolean(wanted) && !this.matchesAny()));
    this.onChange(this.matches);
  }

  /** @param {string} text */
  set(text) {
    this.input.value = text;
    this.update();
  }

  clear() {
    this.set('');
  }
}
