import { fromHex } from "../../../shared/bytes.js";
import { describeScheme } from "../../../shared/chain-parameters.js";
import type { ChainClock } from "../../../shared/clock.js";
import { present, requireInteger, VerityError } from "../../../shared/errors.js";
import type { Backend } from "../../engine/backend/backend.js";
import type { CallLimiter } from "../../engine/call-limiter.js";
import type { ChainInfo } from "../../engine/chain/chain-info.js";
import type { DatadirLock } from "../../engine/store/datadir-lock.js";
import {
  type PublicKey,
  SIGNING_ROLES,
  type SigningRole,
  type WatermarkRow,
} from "../../engine/store/key-codecs.js";
import { tables } from "../../engine/store/schema.js";
import { WriteBatch } from "../../engine/store/tables.js";
import type { EventBus } from "../events.js";
import { ObservedSigners } from "./observed-signers.js";
import { SigningRules } from "./signing-rules.js";
import {
  MAX_OTHER_KEYS,
  parseWatermarks,
  type Watermark,
  type WatermarkExport,
} from "./watermark-file.js";
import { WatermarkTable } from "./watermark-table.js";

/** Keeps a one-time signature key from being used twice. Hand it to the signer alone. */
export interface SigningGuard {
  /**
   * Claims `slot` for a key, and resolves once the claim is on disk; sign only then. Skip the duty
   * on `SLOT_ALREADY_SIGNED`, `SLOT_BEFORE_OPEN` or `SLOT_NOT_DUE`. On `KEY_IN_USE`, another node is
   * signing with the key: stop. A refusal spends nothing, but a claim whose write fails is spent.
   */
  reserve(validator: number, role: SigningRole, slot: number): Promise<void>;
  /** The watermarks past the current slot. A key can sign again only once the clock has passed its own. */
  aheadOfClock(): Watermark[];
  /** All watermarks, with their public keys, to follow those keys to another datadir. */
  export(): WatermarkExport;
  /**
   * Raises each key's watermark to the exported one, never lowering any. Resolves with how many
   * rose. Throws `INVALID_WATERMARKS`, and changes nothing, if one cannot be taken.
   */
  import(exported: WatermarkExport): Promise<number>;
}

export interface SigningGuardDeps {
  readonly backend: Backend;
  /** Held by a writer on disk. */
  readonly lock: DatadirLock | undefined;
  readonly calls: CallLimiter;
  readonly clock: ChainClock;
  readonly chainInfo: ChainInfo;
  readonly events: EventBus;
  readonly allowVolatileSigning: boolean | undefined;
  readonly trustWatermarks: boolean | undefined;
}

const MAX_RESERVATIONS = 8192;
/** Four times the slots that a chain's history holds, and far short of a Unix time. */
const HORIZON_SLOTS = 2 ** 20;

/** The only writer of `signing_watermarks`. It skips the commit queue, so that signing is prompt. */
export function createSigningGuard(
  deps: SigningGuardDeps,
  rows: readonly WatermarkRow[],
): SigningGuard {
  const { backend, lock, calls, clock, chainInfo } = deps;
  const writing = calls.limit("reservations", MAX_RESERVATIONS).write;
  const marks = new WatermarkTable(chainInfo.constants.validators, rows);
  const rules = deps.trustWatermarks
    ? undefined
    : new SigningRules(
        marks,
        new ObservedSigners(chainInfo.validatorCount, clock, deps.events),
        clock,
      );

  const isWithinHorizon = (slot: number): boolean => slot <= clock.slot() + HORIZON_SLOTS;
  const tooFar = (slot: number): string =>
    `slot ${slot} is over ${HORIZON_SLOTS} slots ahead of the clock, which is at slot ${clock.slot()}`;

  function aheadOfClock(): Watermark[] {
    const found = marks.export().watermarks.filter(({ slot }) => slot > clock.slot());
    return found.map(({ validator, role, slot }) => ({ validator, role, slot }));
  }

  /**
   * Memory changes before the first wait and writes keep their order, so racing calls are safe.
   * A key that does not rise is written too, in case the write that raised it has failed.
   */
  async function raise(wanted: Iterable<[PublicKey, number]>): Promise<void> {
    const batch = new WriteBatch();
    for (const [key, slot] of wanted) {
      marks.raise(key, slot);
      batch.put(tables.watermarks, ...marks.rowOf(key));
    }
    await backend.write(batch.operations);
    await backend.sync();
    // If the lock still holds now, whoever takes it next will read this write.
    lock?.requireHeld();
  }

  async function reserve(validator: number, role: SigningRole, slot: number): Promise<void> {
    requireInteger("validator", validator, 0, chainInfo.validatorCount - 1);
    requireInteger("slot", slot);
    if (!SIGNING_ROLES.includes(role))
      throw new VerityError("INVALID_ARGUMENT", `role must be ${SIGNING_ROLES.join(" or ")}`);
    if (!backend.persistent && !deps.allowVolatileSigning) {
      const message =
        "in memory, watermarks die with the process; set allowVolatileSigning to accept that";
      throw new VerityError("INVALID_ARGUMENT", message);
    }
    const key = present(marks.keyAt({ validator, role }), "the validator's key");
    rules?.requireUnusedElsewhere(key);
    if (slot <= marks.slotOf(key)) {
      const message = `the ${role} key of validator ${validator} has signed slot ${marks.slotOf(key)}`;
      throw new VerityError("SLOT_ALREADY_SIGNED", message, { slot });
    }
    if (!isWithinHorizon(slot)) throw new VerityError("INVALID_ARGUMENT", tooFar(slot), { slot });
    rules?.requireSignableSlot(slot);
    await raise([[key, slot]]);
  }

  /** The highest slot that an export has for each key. */
  function slotsByKey({ watermarks, otherKeys = [] }: WatermarkExport): Map<PublicKey, number> {
    const slots = new Map<PublicKey, number>();
    const add = (key: PublicKey, slot: number): unknown =>
      slots.set(key, Math.max(slot, slots.get(key) ?? 0));
    for (const { publicKey, slot } of otherKeys) add(publicKey, slot);
    for (const mark of watermarks) {
      const key = mark.publicKey ?? marks.keyAt(mark);
      if (key) add(key, mark.slot);
      else if (!marks.holdsKeyless(mark)) {
        const message = `the watermark of validator ${mark.validator} names no key, and this registry has only ${chainInfo.validatorCount} validators; give the entries their publicKey, or remove this one if its key is not used here`;
        throw new VerityError("INVALID_WATERMARKS", message);
      }
    }
    return slots;
  }

  async function importMarks(exported: WatermarkExport): Promise<number> {
    const wanted = slotsByKey(parseWatermarks(exported));
    const { scheme } = chainInfo.parameters;
    // A key that was cut short must not pass for a key of the other scheme, or it would guard nothing.
    const foreign = [...wanted.keys()].find((key) => fromHex(key).length !== scheme.publicKeyBytes);
    if (foreign) {
      const message = `the key ${foreign} has ${fromHex(foreign).length} bytes, but this chain has ${describeScheme(scheme)}`;
      throw new VerityError("INVALID_WATERMARKS", message);
    }
    const rising = [...wanted].filter(([key, slot]) => slot > marks.slotOf(key));
    let otherKeys = marks.export().otherKeys?.length ?? 0;
    for (const [key, slot] of rising) {
      const [place] = marks.placesOf(key);
      if (!place && marks.slotOf(key) < 0) otherKeys++;
      if (!place || isWithinHorizon(slot)) continue;
      const message = `the ${place.role} key of validator ${place.validator}: ${tooFar(slot)}; correct the clock, or the entry if that slot was never signed`;
      throw new VerityError("INVALID_WATERMARKS", message, { slot });
    }
    if (otherKeys > MAX_OTHER_KEYS) {
      const message = `a datadir keeps watermarks for at most ${MAX_OTHER_KEYS} keys outside its registry`;
      throw new VerityError("LIMIT_EXCEEDED", message);
    }
    for (const [key] of rising)
      for (const { validator } of marks.placesOf(key)) rules?.noteUseElsewhere(validator);
    await raise(wanted);
    return rising.length;
  }

  return {
    reserve: (validator, role, slot) => writing(() => reserve(validator, role, slot)),
    aheadOfClock,
    export: () => marks.export(),
    import: (exported) => writing(() => importMarks(exported)),
  };
}
