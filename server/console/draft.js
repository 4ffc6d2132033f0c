// A scenario while it is edited. Unsaved changes outlast a visit to another view.

const drafts = new Map();

/** The server writes out empty lists and texts, which mean the same as none. */
const withoutBlanks = (_, value) => (value?.length === 0 ? undefined : value);
const text = (fields) => JSON.stringify(fields, withoutBlanks, 2);

export class Draft {
  static of({ name, rules, variants }) {
    if (!drafts.get(name)?.isChanged) drafts.set(name, new Draft(name, text({ rules, variants })));
    return drafts.get(name);
  }

  /** What is typed in the JSON view, which may not be JSON yet. Undefined while the form is shown. */
  typed;

  constructor(name, stored) {
    Object.assign(this, { name, storedName: name, stored, fields: JSON.parse(stored) });
  }

  get json() {
    return this.typed ?? text(this.fields);
  }

  get isChanged() {
    return this.json !== this.stored || (this.name ?? "") !== this.storedName;
  }

  isBasedOn({ rules, variants }) {
    return text({ rules, variants }) === this.stored;
  }

  parsed() {
    try {
      return JSON.parse(this.json);
    } catch (error) {
      throw new Error(`That is not JSON: ${error.message}`);
    }
  }

  forget() {
    drafts.delete(this.storedName);
  }
}

addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some((draft) => draft.isChanged)) event.preventDefault();
});
