import { toHex } from "../../../shared/bytes.js";
import { keyOf } from "../../../shared/ssz/registry.js";
import {
  type KeyPlace,
  type PublicKey,
  SIGNING_ROLES,
  type WatermarkRow,
} from "../../engine/store/key-codecs.js";
import type { Watermark, WatermarkExport } from "./watermark-file.js";

const nameOf = ({ validator, role }: KeyPlace): string => `${validator} ${role}`;

const byPlace = (a: KeyPlace, b: KeyPlace): number =>
  a.validator - b.validator || SIGNING_ROLES.indexOf(a.role) - SIGNING_ROLES.indexOf(b.role);

/** The watermarks in memory: one for each public key, however many places the registry gives it. */
export class WatermarkTable {
  readonly #registry: Uint8Array;
  readonly #slots = new Map<PublicKey, number>();
  /** Rows at places that the registry lacks. They guard no key, and are only passed on. */
  readonly #keyless = new Map<string, Watermark>();
  #places: Map<PublicKey, KeyPlace[]> | undefined;

  /** `registry` is the state's `validators`, as SSZ. */
  constructor(registry: Uint8Array, rows: readonly WatermarkRow[]) {
    this.#registry = registry;
    for (const [stored, slot] of rows) {
      if (typeof stored === "string") {
        this.raise(stored, slot);
        continue;
      }
      const key = this.keyAt(stored);
      if (key) this.raise(key, slot);
      else this.#keyless.set(nameOf(stored), { ...stored, slot });
    }
  }

  keyAt({ validator, role }: KeyPlace): PublicKey | undefined {
    const key = keyOf(this.#registry, validator, role);
    return key.length > 0 ? toHex(key) : undefined;
  }

  placesOf(key: PublicKey): readonly KeyPlace[] {
    // Built on first use: most opens never sign.
    this.#places ??= this.#indexRegistry();
    return this.#places.get(key) ?? [];
  }

  /** -1 if the key has never signed. */
  slotOf(key: PublicKey): number {
    return this.#slots.get(key) ?? -1;
  }

  holdsKeyless(mark: Watermark): boolean {
    return mark.slot <= (this.#keyless.get(nameOf(mark))?.slot ?? -1);
  }

  raise(key: PublicKey, slot: number): void {
    if (slot > this.slotOf(key)) this.#slots.set(key, slot);
  }

  rowOf(key: PublicKey): WatermarkRow {
    return [this.placesOf(key)[0] ?? key, this.slotOf(key)];
  }

  export(): WatermarkExport {
    const watermarks = [...this.#keyless.values()].map((mark) => ({ ...mark }));
    const otherKeys = [];
    for (const publicKey of [...this.#slots.keys()].sort()) {
      const mark = { slot: this.slotOf(publicKey), publicKey };
      const places = this.placesOf(publicKey);
      if (places.length === 0) otherKeys.push(mark);
      for (const place of places) watermarks.push({ ...place, ...mark });
    }
    return {
      format: "verity-db-watermarks",
      version: 1,
      watermarks: watermarks.sort(byPlace),
      ...(otherKeys.length > 0 && { otherKeys }),
    };
  }

  #indexRegistry(): Map<PublicKey, KeyPlace[]> {
    const places = new Map<PublicKey, KeyPlace[]>();
    for (let validator = 0; ; validator++) {
      for (const role of SIGNING_ROLES) {
        const key = this.keyAt({ validator, role });
        if (!key) return places;
        const known = places.get(key) ?? [];
        known.push({ validator, role });
        places.set(key, known);
      }
    }
  }
}
