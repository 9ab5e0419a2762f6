import type { Operation } from "../../../src/main/engine/backend/backend.js";
import { MemoryBackend } from "../../../src/main/engine/backend/memory-backend.js";
import { SEGMENT_FAMILY } from "../../../src/main/engine/backend/value-log/encoding.js";
import { ValueLog } from "../../../src/main/engine/backend/value-log/value-log.js";
import { FAMILIES, tables } from "../../../src/main/engine/store/schema.js";
import type { Random } from "../../../src/main/testing/generate/random.js";
import { hasCode } from "../../../src/shared/errors.js";
import { pick } from "./cases.js";
import type { Power } from "./power.js";
import { SimulatedSegments } from "./simulated-segments.js";

/**
 * The real value log over a write-ahead log and segment files that can lose power. A process that
 * only dies leaves all as it is, unsynced or not, to the next one that opens the disk.
 */
export class SimulatedDisk {
  readonly segments = new SimulatedSegments();
  /** Names the moment, for `lastLabel`. */
  label = -1;
  readonly #segmentBytes: number;
  readonly #batches: { operations: Operation[]; label: number }[] = [];
  #synced = 0;

  constructor(segmentBytes: number) {
    this.#segmentBytes = segmentBytes;
  }

  /** The moment of the newest batch that the disk holds. */
  get lastLabel(): number {
    return this.#batches.at(-1)?.label ?? -1;
  }

  /** As a writer opens it. */
  async open(power: Power): Promise<ValueLog> {
    const log = await ValueLog.open(await this.#tablesUnder(power), {
      family: tables.proofs.name,
      files: this.segments.filesUnder(power),
      segmentBytes: this.#segmentBytes,
    });
    await log.checkSegments();
    await log.recover();
    return log;
  }

  /** The log keeps its synced batches and a prefix of the rest: most often none or all. */
  losePower(random: Random): void {
    const [least, most] = [this.#synced, this.#batches.length];
    this.#synced = pick(random, [least, most, random.integer(least, most)]);
    this.#batches.length = this.#synced;
    this.segments.losePower(random);
  }

  async #tablesUnder(power: Power): Promise<MemoryBackend> {
    const memory = new MemoryBackend([...FAMILIES, SEGMENT_FAMILY]);
    const apply = memory.write.bind(memory);
    for (const { operations } of this.#batches) await apply(operations);
    memory.write = (operations) => {
      const { label } = this;
      return power.step("write batch", () => {
        const copies = operations.map((each) =>
          each.type === "put" ? { ...each, value: Buffer.from(each.value) } : each,
        );
        this.#batches.push({ operations: copies, label });
        return apply(copies);
      });
    };
    memory.sync = () => {
      const covered = this.#batches.length;
      return power.step("sync log", () => {
        this.#synced = Math.max(this.#synced, covered);
      });
    };
    return memory;
  }
}

/** Waits for work that may fail only because the power has gone. */
export const untilCut = (power: Power, work: Promise<unknown>) =>
  work.catch((error: unknown) => {
    if (!power.isCut || !hasCode(error, "IO_ERROR")) throw error;
  });
