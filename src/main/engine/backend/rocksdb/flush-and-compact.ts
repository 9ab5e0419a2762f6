import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { MIB } from "../../../../shared/constants.js";
import { causeOf, messageOf, VerityError } from "../../../../shared/errors.js";
import { hasDescriptors } from "../file-descriptors.js";
import { RocksDB, type RocksDbSettings } from "./options.js";

/** No flush or compaction starts with fewer free descriptors, since a failed open stops RocksDB. */
const MIN_FREE_DESCRIPTORS = 32;
const LEVELS = [0, 1, 2, 3, 4, 5, 6];
/** A family is compacted when its files exceed this count plus one per `BYTES_PER_FILE`. */
const SPARE_FILES = 12;
const BYTES_PER_FILE = 4 * MIB;

export async function sumOfProperties(family: RocksDB, names: readonly string[]): Promise<number> {
  const values = await Promise.all(names.map((name) => family.getProperty(`rocksdb.${name}`)));
  return values.reduce((sum, value) => sum + Number(value ?? 0), 0);
}

export async function compact(family: RocksDB): Promise<void> {
  if (!hasDescriptors(MIN_FREE_DESCRIPTORS))
    throw new VerityError("BUSY", "too few file descriptors are free for a compaction; try again");
  const bottommostLevelCompaction = RocksDB.constants.bottommostLevelCompaction.FORCE;
  await family.compact({ bottommostLevelCompaction });
}

/** Flushes and compacts in the background, to keep the log short and the table files few. */
export class Compactor {
  readonly #families: readonly RocksDB[];
  readonly #logBytes: number;
  readonly #warn: (error: unknown) => void;
  /** The bytes logged since the families were last flushed. */
  #writtenBytes = 0;
  #flushing: Promise<void> | undefined;
  #merging: Promise<void> | undefined;

  constructor(families: readonly RocksDB[], { logBytes, logger }: RocksDbSettings) {
    this.#families = families;
    this.#logBytes = logBytes;
    this.#warn = (error) =>
      logger?.warn(`background work in RocksDB failed: ${messageOf(causeOf(error))}`);
  }

  /** Deletes RocksDB's old text logs, and merges the small table files that each open adds. */
  async afterOpen(directory: string): Promise<void> {
    const names = (await readdir(directory).catch(this.#warn)) ?? [];
    const old = names.filter((name) => name.startsWith("LOG.old.")).sort();
    for (const name of old.slice(0, -1)) await rm(join(directory, name)).catch(this.#warn);
    this.#startMerge();
  }

  /** A write waits for a running flush once the log is full, which bounds the log's size. */
  async beforeWrite(): Promise<void> {
    if (this.#writtenBytes >= this.#logBytes) await this.#flushing;
  }

  /** Flushes all families together, because a log file is kept until each family in it has flushed. */
  afterWrite(batchBytes: number): void {
    this.#writtenBytes += batchBytes;
    if (this.#writtenBytes < this.#logBytes) return;
    this.#flushing ??= this.#flush().finally(() => {
      this.#flushing = undefined;
      this.#startMerge();
    });
  }

  /** Flushes, so that no data is lost if someone deletes the `.log` files of a closed database. */
  async beforeClose(mayWrite: boolean): Promise<void> {
    await this.#flushing;
    await this.#merging;
    if (mayWrite && this.#writtenBytes > 0) await this.#flush();
  }

  async #flush(): Promise<void> {
    if (hasDescriptors(MIN_FREE_DESCRIPTORS)) this.#writtenBytes = 0;
    for (const family of this.#families)
      if (hasDescriptors(MIN_FREE_DESCRIPTORS)) await family.flush().catch(this.#warn);
  }

  #startMerge(): void {
    this.#merging ??= this.#merge()
      .catch(this.#warn)
      .finally(() => {
        this.#merging = undefined;
      });
  }

  /** RocksDB never merges files whose keys do not overlap, and ascending keys make many such small files. */
  async #merge(): Promise<void> {
    for (const family of this.#families) {
      const files = await sumOfProperties(
        family,
        LEVELS.map((level) => `num-files-at-level${level}`),
      );
      const sizeBytes = await sumOfProperties(family, ["live-sst-files-size"]);
      if (files > SPARE_FILES + sizeBytes / BYTES_PER_FILE) await compact(family);
    }
  }
}
