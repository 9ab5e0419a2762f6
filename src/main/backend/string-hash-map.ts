import { randomInt } from "node:crypto";

const MIN_PLACES = 64;
const FNV_PRIME = 0x0100_0193;
/** Secret, so that nobody can choose block roots that collide. */
const SEED = randomInt(2 ** 31);

function hashOf(key: string): number {
  let hash = SEED;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), FNV_PRIME);
  // Mixes the high bits into the low bits, because only the low bits select the bucket.
  hash = Math.imul(hash ^ (hash >>> 16), 0x85eb_ca6b);
  return hash ^ (hash >>> 13);
}

/** A map of strings whose cost stays flat as it grows, where a `Map` suffers cache misses. */
export class StringHashMap<Value> {
  /** Pairs of a hash and its entry's position plus one, probed in order. At most half are taken. */
  #places = new Int32Array(2 * MIN_PLACES);
  #keys: string[] = [];
  /** A deleted key keeps its entry, without a value, until the table is next made again. */
  #values: (Value | undefined)[] = [];

  get(key: string): Value | undefined {
    const entry = this.#entryAt(this.#placeOf(key, hashOf(key)));
    return entry < 0 ? undefined : this.#values[entry];
  }

  /** `undefined` deletes. Returns the value that the key had. */
  replace(key: string, value: Value | undefined): Value | undefined {
    const hash = hashOf(key);
    const place = this.#placeOf(key, hash);
    const entry = this.#entryAt(place);
    if (entry >= 0) {
      const old = this.#values[entry];
      this.#values[entry] = value;
      return old;
    }
    if (value === undefined) return undefined;
    this.#places[place] = hash;
    this.#places[place + 1] = this.#keys.push(key);
    this.#values.push(value);
    if (4 * this.#keys.length > this.#places.length) this.#remake();
    return undefined;
  }

  keys(): string[] {
    return this.#keys.filter((_, entry) => this.#values[entry] !== undefined);
  }

  #entryAt(place: number): number {
    return (this.#places[place + 1] ?? 0) - 1;
  }

  /** Where the key is, or else the free place where it belongs. */
  #placeOf(key: string, hash: number): number {
    const mask = this.#places.length - 2;
    for (let place = hash & mask; ; place = (place + 2) & mask) {
      const entry = this.#entryAt(place);
      if (entry < 0 || (this.#places[place] === hash && this.#keys[entry] === key)) return place;
    }
  }

  #remake(): void {
    const keys = this.keys();
    const values = this.#values.filter((value) => value !== undefined);
    const places = 2 ** Math.ceil(Math.log2(Math.max(MIN_PLACES, 3 * keys.length)));
    this.#places = new Int32Array(2 * places);
    this.#keys = [];
    this.#values = [];
    for (const [entry, key] of keys.entries()) this.replace(key, values[entry]);
  }
}
