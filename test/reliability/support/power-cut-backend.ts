import { setImmediate } from "node:timers/promises";
import type { Operation } from "../../../src/main/backend/backend.js";
import { MemoryBackend } from "../../../src/main/backend/memory.js";
import type { Random } from "../../../src/main/generate/random.js";
import { FAMILIES } from "../../../src/main/store/schema.js";
import { VerityError } from "../../../src/shared/errors.js";

/** A disk that loses power in a chosen write, which may or may not have reached it. */
export class PowerCutBackend<Label> extends MemoryBackend {
  readonly #batches: { operations: Operation[]; label: Label }[] = [];
  readonly #lastWrite: number;
  readonly #label: () => Label;
  #synced = 0;

  /** `label` names the moment of each write. */
  constructor(lastWrite: number, label: () => Label) {
    super(FAMILIES);
    this.#lastWrite = lastWrite;
    this.#label = label;
  }

  get isCut(): boolean {
    return this.#batches.length >= this.#lastWrite;
  }

  override async write(operations: readonly Operation[]): Promise<void> {
    this.#requirePower();
    const copies = operations.map((operation) =>
      operation.type === "put" ? { ...operation, value: Buffer.from(operation.value) } : operation,
    );
    this.#batches.push({ operations: copies, label: this.#label() });
    this.#requirePower();
    await super.write(operations);
  }

  /** It takes a while, and covers only what was written before it began. */
  override async sync(): Promise<void> {
    const covered = this.#batches.length;
    await setImmediate();
    this.#requirePower();
    this.#synced = Math.max(this.#synced, covered);
  }

  /** The synced batches and a random prefix of the rest, with the label of the last. */
  async restorePower(random: Random) {
    const kept = this.#batches.slice(0, random.integer(this.#synced, this.#batches.length));
    const backend = new MemoryBackend(FAMILIES);
    for (const { operations } of kept) await backend.write(operations);
    return { backend, label: kept.at(-1)?.label };
  }

  #requirePower(): void {
    if (this.isCut) throw new VerityError("IO_ERROR", "the power is cut");
  }
}
