import { fromHex } from "./bytes.js";
import { INTERVALS_PER_SLOT } from "./constants.js";

/** The XMSS of leanSig, or that of leanVM. */
export type SchemeName = "leansig" | "leanvm";

/** The sizes of a chain's keys and signatures. Nothing else differs between the schemes. */
export interface SignatureScheme {
  /** Whose XMSS it is. */
  readonly name: SchemeName;
  /** 52 or 32. */
  readonly publicKeyBytes: number;
  /** 2,536 or 1,208. */
  readonly signatureBytes: number;
}

/** The signature schemes, by name. */
export const SIGNATURE_SCHEMES: Readonly<Record<SchemeName, SignatureScheme>> = {
  leansig: { name: "leansig", publicKeyBytes: 52, signatureBytes: 2536 },
  leanvm: { name: "leanvm", publicKeyBytes: 32, signatureBytes: 1208 },
};

export const ALL_SCHEMES = Object.values(SIGNATURE_SCHEMES);

export function schemeOfKey(sizeBytes: number): SignatureScheme | undefined {
  return ALL_SCHEMES.find(({ publicKeyBytes }) => publicKeyBytes === sizeBytes);
}

/** For messages. */
export const KEY_SPELLING = `${ALL_SCHEMES.map(({ publicKeyBytes }) => 2 * publicKeyBytes).join(" or ")} hex digits`;

/** A public key of either scheme as people write it: in hex of either case, with or without `0x`. */
export function parsePublicKey(text: string): Uint8Array | undefined {
  const digits = text.trim().replace(/^0x/i, "");
  return schemeOfKey(digits.length / 2) && /^[0-9a-f]*$/i.test(digits)
    ? fromHex(`0x${digits}`)
    : undefined;
}

export function describeScheme({ name, publicKeyBytes }: SignatureScheme): string {
  return `the ${name} scheme (${publicKeyBytes}-byte keys)`;
}

/** What differs between networks, besides their genesis time and their validators. */
export interface ChainParameters {
  /** Follows from the size of the keys. It is part of the chain's identity. */
  readonly scheme: SignatureScheme;
  /** The length of a slot. It is part of the chain's identity. */
  readonly slotMs: number;
  /** The number of attestation subnets, if the genesis that was last given has one. */
  readonly attestationCommitteeCount: number | undefined;
}

/** Those of a datadir that stores none. */
export const DEFAULT_PARAMETERS: ChainParameters = {
  scheme: SIGNATURE_SCHEMES.leansig,
  slotMs: 4000,
  attestationCommitteeCount: undefined,
};

/** The length of an interval on a chain with slots of 4 s. For any chain, use `db.slotMs / INTERVALS_PER_SLOT`. */
export const INTERVAL_MS = DEFAULT_PARAMETERS.slotMs / INTERVALS_PER_SLOT;

/** A day. Waits of several slots must fit a timer. */
export const MAX_SLOT_MS = 86_400_000;

export const isSlotTime = (slotMs: number): boolean =>
  slotMs > 0 && slotMs <= MAX_SLOT_MS && slotMs % INTERVALS_PER_SLOT === 0;
