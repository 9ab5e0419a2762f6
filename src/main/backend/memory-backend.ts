import { asBuffer, copyOf } from "../../shared/bytes.js";
import { present, VerityError } from "../../shared/errors.js";
import { pagesOf } from "../../shared/paginate.js";
import type { Backend, FamilySpec, KeyRange, Operation, Row, Snapshot } from "./backend.js";
import { StringHashMap } from "./string-hash-map.js";

const PAGE_ROWS = 256;

/** Latin-1 strings compare as their bytes do. */
const textOf = (key: Uint8Array): string => asBuffer(key).toString("latin1");

/** The values that writes have replaced since a snapshot was taken. */
type Undo = Map<string, Buffer | undefined>;

function lowerBound(keys: readonly string[], key: string): number {
  let low = 0;
  for (let high = keys.length; low < high; ) {
    const middle = (low + high) >> 1;
    if ((keys[middle] ?? "") < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

function boundsOf(keys: readonly string[], { from, to }: KeyRange): [start: number, end: number] {
  return [
    from ? lowerBound(keys, textOf(from)) : 0,
    to ? lowerBound(keys, textOf(to)) : keys.length,
  ];
}

class Family {
  readonly undos = new Set<Undo>();
  sizeBytes = 0;
  readonly #rows = new StringHashMap<Buffer>();
  /** Kept while keys arrive in order, and otherwise made again when a range needs it. */
  #sorted: string[] | undefined = [];

  get(key: string, undo?: Undo): Buffer | undefined {
    return undo?.has(key) ? undo.get(key) : this.#rows.get(key);
  }

  put(key: string, value: Buffer): void {
    if (this.#replace(key, value)) return;
    if (this.#sorted && (this.#sorted.at(-1) ?? "") < key) this.#sorted.push(key);
    else this.#sorted = undefined;
  }

  delete(key: string): void {
    if (this.#replace(key, undefined)) this.#sorted = undefined;
  }

  deleteRange(range: KeyRange): void {
    const keys = this.#keys();
    const [start, end] = boundsOf(keys, range);
    for (const key of keys.splice(start, end - start)) this.#replace(key, undefined);
  }

  rows(range: KeyRange, undo?: Undo): [string, Buffer][] {
    const all = undo?.size ? [...new Set([...this.#keys(), ...undo.keys()])].sort() : this.#keys();
    return all.slice(...boundsOf(all, range)).flatMap((key): [string, Buffer][] => {
      const value = this.get(key, undo);
      return value ? [[key, value]] : [];
    });
  }

  #keys(): string[] {
    this.#sorted ??= this.#rows.keys().sort();
    return this.#sorted;
  }

  /** Returns whether the key had a value. */
  #replace(key: string, value: Buffer | undefined): boolean {
    const old = this.#rows.replace(key, value);
    for (const undo of this.undos) if (!undo.has(key)) undo.set(key, old);
    this.sizeBytes += (value ? key.length + value.length : 0) - (old ? key.length + old.length : 0);
    return old !== undefined;
  }
}

async function read(
  family: Family,
  keys: readonly Uint8Array[],
  undo?: Undo,
): Promise<(Buffer | undefined)[]> {
  return keys.map((key) => {
    const value = family.get(textOf(key), undo);
    return value && copyOf(value);
  });
}

async function* pages(rows: readonly [string, Buffer][]): AsyncGenerator<Row[]> {
  for (const page of pagesOf(rows, PAGE_ROWS))
    yield page.map(([key, value]) => ({ key: Buffer.from(key, "latin1"), value: copyOf(value) }));
}

/** A backend for tests and ephemeral nodes. Closing it loses nothing, so it can be reopened. */
export class MemoryBackend implements Backend {
  readonly persistent: boolean = false;
  readonly #families: Map<string, Family>;

  constructor(families: readonly FamilySpec[]) {
    this.#families = new Map(families.map(({ name }) => [name, new Family()]));
  }

  get(family: string, keys: readonly Uint8Array[]): Promise<(Buffer | undefined)[]> {
    return read(this.#family(family), keys);
  }

  scan(family: string, range: KeyRange = {}): AsyncIterable<Row[]> {
    return pages(this.#family(family).rows(range));
  }

  async write(operations: readonly Operation[]): Promise<void> {
    // An unknown family is the one way to fail, so it is ruled out before anything changes.
    const families = operations.map(({ family }) => this.#family(family));
    operations.forEach((operation, at) => {
      const family = present(families[at], "a family");
      if (operation.type === "put") family.put(textOf(operation.key), copyOf(operation.value));
      else if (operation.type === "delete") family.delete(textOf(operation.key));
      else family.deleteRange(operation);
    });
  }

  snapshot(): Snapshot {
    const undos = new Map<Family, Undo>();
    for (const family of this.#families.values()) {
      const undo: Undo = new Map();
      family.undos.add(undo);
      undos.set(family, undo);
    }
    const open = (name: string): [Family, Undo] => {
      const family = this.#family(name);
      const undo = undos.get(family);
      if (!undo) throw new VerityError("CLOSED", "the snapshot has been released");
      return [family, undo];
    };
    return {
      get: async (name, keys) => {
        const [family, undo] = open(name);
        return read(family, keys, undo);
      },
      scan: (name, range = {}) => {
        const [family, undo] = open(name);
        return pages(family.rows(range, undo));
      },
      release: () => {
        for (const [family, undo] of undos) family.undos.delete(undo);
        undos.clear();
      },
    };
  }

  async sizeBytes(family: string): Promise<number> {
    return this.#family(family).sizeBytes;
  }

  async sync(): Promise<void> {}

  async compact(_family: string): Promise<void> {}

  async close(): Promise<void> {}

  #family(name: string): Family {
    return present(this.#families.get(name), "the family");
  }
}
