import type { ChainClock } from "../../shared/clock.js";
import { requireInteger, VerityError } from "../../shared/errors.js";
import type { Backend } from "../backend/backend.js";
import type { CallGate } from "../chain/call-gate.js";
import type { Origin } from "../chain/origin.js";
import { Batch } from "../store/batch.js";
import { SIGNING_ROLES, type SigningKey, type SigningRole } from "../store/keys.js";
import { tables } from "../store/schema.js";
import {
  parseWatermarks,
  toExport,
  type Watermark,
  type WatermarkExport,
} from "./watermark-file.js";

/** Keeps a one-time signature key from being used twice. Hand it to the signer alone. */
export interface SigningGuard {
  /**
   * Claims `slot` for a key, and resolves once the claim is on disk; sign only then. Throws
   * `SLOT_ALREADY_SIGNED` at or below the key's watermark. A claim that fails is spent all the same.
   */
  reserve(validator: number, role: SigningRole, slot: number): Promise<void>;
  /** The watermarks that the clock has not passed. At start-up, any means that time has gone back. */
  notBehindClock(): Watermark[];
  /** All watermarks, to follow their keys to another datadir. */
  export(): WatermarkExport;
  /** Raises each watermark to the exported one, never lowering any. Resolves with how many rose. */
  import(exported: WatermarkExport): Promise<number>;
}

export interface GuardParts {
  readonly backend: Backend;
  readonly gate: CallGate;
  readonly clock: ChainClock;
  readonly origin: Origin;
  readonly allowVolatileSigning?: boolean;
}

const MAX_RESERVATIONS = 8192;

const idOf = ({ validator, role }: SigningKey): number =>
  validator * SIGNING_ROLES.length + SIGNING_ROLES.indexOf(role);

/** The only writer of `signing_watermarks`. It bypasses the chain's groups, and so goes first. */
export function createSigningGuard(parts: GuardParts, stored: readonly Watermark[]): SigningGuard {
  const { backend, gate, clock, origin } = parts;
  const writing = gate.lane("reservations", MAX_RESERVATIONS).write;
  const marks = new Map(stored.map((mark) => [idOf(mark), mark]));
  const isHigher = (mark: Watermark): boolean => mark.slot > (marks.get(idOf(mark))?.slot ?? -1);
  const all = (): Watermark[] =>
    [...marks.values()].map((mark) => ({ ...mark })).sort((a, b) => idOf(a) - idOf(b));

  /** Memory changes before the first wait and writes keep their order, so racing calls are safe. */
  async function raise(wanted: readonly Watermark[]): Promise<number> {
    const batch = new Batch();
    for (const mark of wanted) {
      if (!isHigher(mark)) continue;
      marks.set(idOf(mark), mark);
      batch.put(tables.watermarks, mark, mark.slot);
    }
    await backend.write(batch.operations);
    await backend.sync();
    return batch.operations.length;
  }

  return {
    reserve: (validator, role, slot) =>
      writing(async () => {
        requireInteger("validator", validator, 0, origin.validatorCount - 1);
        requireInteger("slot", slot);
        if (!SIGNING_ROLES.includes(role))
          throw new VerityError("INVALID_ARGUMENT", `role must be ${SIGNING_ROLES.join(" or ")}`);
        if (!backend.persistent && !parts.allowVolatileSigning) {
          throw new VerityError(
            "INVALID_ARGUMENT",
            "in memory, watermarks die with the process; set allowVolatileSigning to accept that",
          );
        }
        const mark = { validator, role, slot };
        if (!isHigher(mark)) {
          const message = `the ${role} key of validator ${validator} has signed slot ${marks.get(idOf(mark))?.slot}`;
          throw new VerityError("SLOT_ALREADY_SIGNED", message);
        }
        await raise([mark]);
      }),
    notBehindClock: () => all().filter(({ slot }) => slot >= clock.slot()),
    export: () => toExport(all()),
    import: (exported) => writing(async () => raise(parseWatermarks(exported).watermarks)),
  };
}
