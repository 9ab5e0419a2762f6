import { type Stats, statSync } from "node:fs";
import { VerityError } from "../../../../shared/errors.js";

interface Known {
  readonly path: string;
  readonly inode: number;
  sizeBytes: number;
}

interface Writable {
  write(at: number, buffers: readonly Uint8Array[]): Promise<void>;
}

/** Detects a segment file that was deleted, replaced or truncated, since writes to it would still succeed. */
export class SegmentChangeDetector {
  readonly #folder: string;
  readonly #pathOf: (segment: number) => string;
  readonly #known = new Map<number, Known>();
  #newestOpen: number | undefined;
  #folderChangedNs: bigint | undefined;

  constructor(folder: string, pathOf: (segment: number) => string) {
    this.#folder = folder;
    this.#pathOf = pathOf;
  }

  add(segment: number, { ino, size }: Stats): Known {
    const known = { path: this.#pathOf(segment), inode: ino, sizeBytes: size };
    this.#known.set(segment, known);
    return known;
  }

  delete(segment: number): void {
    this.#known.delete(segment);
  }

  /** Returns a wrapper that checks the file before each write, which could otherwise hide a truncation. */
  open(segment: number, stats: Stats): <File extends Writable>(file: File) => File {
    const known = this.add(segment, stats);
    this.#newestOpen = segment;
    return (file) => ({
      ...file,
      write: async (at: number, buffers: readonly Uint8Array[]) => {
        this.#check(segment);
        await file.write(at, buffers);
        const end = buffers.reduce((sum, { length }) => sum + length, at);
        known.sizeBytes = Math.max(known.sizeBytes, end);
      },
    });
  }

  /** The other segments are looked at only if a name in their folder has changed. */
  requireUnchanged(): void {
    if (this.#newestOpen !== undefined) this.#check(this.#newestOpen);
    const changedNs = statSync(this.#folder, { bigint: true, throwIfNoEntry: false })?.ctimeNs;
    if (changedNs === this.#folderChangedNs) return;
    for (const segment of this.#known.keys()) this.#check(segment);
    this.#folderChangedNs = changedNs;
  }

  #check(segment: number): void {
    const known = this.#known.get(segment);
    if (!known) return;
    const { path } = known;
    const found = statSync(path, { throwIfNoEntry: false });
    if (found?.ino === known.inode && found.size >= known.sizeBytes) return;
    const problem = found ? "replaced or cut short" : "deleted or moved";
    throw new VerityError("IO_ERROR", `${path} was ${problem} while the database was open`);
  }
}
