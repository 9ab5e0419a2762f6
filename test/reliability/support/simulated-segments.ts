import assert from "node:assert";
import type { SegmentFiles } from "../../../src/main/engine/backend/value-log/segment-files.js";
import type { Random } from "../../../src/main/testing/generate/random.js";
import { PAGE_BYTES } from "../../../src/shared/threads/shared-memory.js";
import { chance, pick } from "./cases.js";
import type { Power } from "./power.js";

/** A page that was never written is a hole. */
type Pages = (Buffer | undefined)[];

interface File {
  current: Pages;
  synced: Pages;
}

const HOLE = Buffer.alloc(PAGE_BYTES);

/** Segment files behind a page cache: names and pages are durable only once they are synced. */
export class SimulatedSegments {
  #names = new Map<number, File>();
  #syncedNames = new Map<number, File>();
  readonly #nameSyncs = { begun: 0, newestDone: 0 };

  /** Each unsynced name, length and page is kept or lost, whatever became of the others. */
  losePower(random: Random): void {
    const keptShare = pick(random, [0, 0.5, 0.9]);
    const either = <T>(current: T, synced: T) => (chance(random, keptShare) ? current : synced);
    const names = new Map<number, File>();
    for (const segment of new Set([...this.#names.keys(), ...this.#syncedNames.keys()])) {
      const file = either(this.#names.get(segment), this.#syncedNames.get(segment));
      if (!file) continue;
      const { current, synced } = file;
      const length = either(current.length, synced.length);
      const pages = Array.from({ length }, (_, at) => either(current[at], synced[at]));
      names.set(segment, { current: pages, synced: [...pages] });
    }
    this.#names = names;
    this.#syncedNames = new Map(names);
  }

  lengths(): Map<number, number> {
    return new Map([...this.#names].map(([at, { current }]) => [at, current.length * PAGE_BYTES]));
  }

  filesUnder(power: Power): SegmentFiles {
    return {
      pathOf: (segment) => `segment ${segment}`,
      list: async () => this.lengths(),
      open: async (segment, lengthBytes) => {
        const file = this.#names.get(segment) ?? { current: [], synced: [] };
        await power.step("open segment", () => {
          file.current.length = lengthBytes / PAGE_BYTES;
          this.#names.set(segment, file);
        });
        return {
          // The buffers are read late, so one that is reused too soon shows.
          write: (at, buffers) =>
            power.step("write segment", () => writePages(file, at, Buffer.concat(buffers))),
          sync: () => {
            const covered = [...file.current];
            return power.step("sync segment", () => Object.assign(file, { synced: covered }));
          },
          close: async () => {},
        };
      },
      syncNames: () => {
        const [covered, number] = [new Map(this.#names), ++this.#nameSyncs.begun];
        return power.step("sync names", () => {
          // One that began earlier and ends later takes nothing back.
          if (number < this.#nameSyncs.newestDone) return;
          this.#nameSyncs.newestDone = number;
          this.#syncedNames = covered;
        });
      },
      read: async (segment, start, target) => {
        await power.delay();
        const file = this.#names.get(segment);
        if (!file) throw Object.assign(new Error("no such segment"), { code: "ENOENT" });
        const bytes = Buffer.concat(Array.from(file.current, (page) => page ?? HOLE));
        return start < bytes.length ? bytes.copy(target, 0, start) : 0;
      },
      requireUnchanged() {},
      remove: (segment) => power.step("remove segment", () => this.#names.delete(segment)),
    };
  }
}

function writePages({ current }: File, at: number, bytes: Buffer): void {
  assert(at % PAGE_BYTES === 0 && bytes.length % PAGE_BYTES === 0, "a write is whole pages");
  for (let offset = 0; offset < bytes.length; offset += PAGE_BYTES) {
    const page = (at + offset) / PAGE_BYTES;
    assert(!current[page], "no page is written twice");
    current[page] = bytes.subarray(offset, offset + PAGE_BYTES);
  }
}
