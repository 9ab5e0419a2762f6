import { type Cipher, createCipheriv, createHash } from "node:crypto";

const POOL_BYTES = 4096;

/** What is encrypted to give the keystream. */
let zeros = Buffer.alloc(0);

/** A seeded stream of bytes and numbers: the keystream of AES-CTR, which is fast and never varies. */
export class Random {
  readonly #cipher: Cipher;
  #pool: Buffer = Buffer.alloc(0);
  #at = 0;

  constructor(seed: string) {
    this.#cipher = createCipheriv(
      "aes-256-ctr",
      createHash("sha256").update(seed).digest(),
      Buffer.alloc(16),
    );
  }

  bytes(count: number): Buffer {
    if (zeros.length < count) zeros = Buffer.alloc(2 * count);
    return this.#cipher.update(zeros.subarray(0, count));
  }

  /** From 0 up to, but not including, 1. */
  fraction(): number {
    if (this.#at === this.#pool.length) {
      this.#pool = this.bytes(POOL_BYTES);
      this.#at = 0;
    }
    this.#at += 4;
    return this.#pool.readUInt32LE(this.#at - 4) / 2 ** 32;
  }

  /** Both ends included. */
  integer(min: number, max: number): number {
    return min + Math.floor(this.fraction() * (max - min + 1));
  }
}
