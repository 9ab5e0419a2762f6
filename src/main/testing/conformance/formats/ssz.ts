import type { Type } from "@chainsafe/ssz";
import { z } from "zod";
import { type Root, toHex } from "../../../../shared/bytes.js";
import { SIGNATURE_SCHEMES } from "../../../../shared/chain-parameters.js";
import {
  attestationDataRoot,
  bodyRoot,
  headerRoot,
  stateRoot,
} from "../../../../shared/merkle/roots.js";
import { joinSignedBlock } from "../../../../shared/ssz/block-bytes.js";
import * as types from "../../../../shared/ssz/containers.js";
import { joinState, splitState } from "../../../../shared/ssz/state-bytes.js";
import { decodeSsz, signedAttestationType, signedBlockOf } from "../../../../shared/ssz/values.js";
import { decodeBlock } from "../../../../shared/tasks/slab-block-layout.js";
import { expectBytes, expectEqual, expectRejection, type Verdict } from "../assertions.js";
import { hexBytes, jsonOf } from "../json-values.js";

const CONTAINERS = new Map(
  Object.entries({ ...types, Config: types.GenesisConfig }) as [string, Type<unknown>][],
);

function blockRoot(signed: Uint8Array): Root {
  const { header, body, aggregate, root } = decodeBlock(signed);
  expectBytes("the block joined from its parts", joinSignedBlock(header, body, aggregate), signed);
  return root;
}

/** The engine's own readers and batched hashing, which work on bytes in place. */
const IN_PLACE_ROOTS: Partial<Record<string, (bytes: Buffer) => Root>> = {
  AttestationData: attestationDataRoot,
  BlockBody: bodyRoot,
  BlockHeader: headerRoot,
  Block: (bytes) => blockRoot(signedBlockOf(decodeSsz(types.Block, bytes))),
  SignedBlock: (bytes) => {
    const root = blockRoot(bytes);
    const { block, proof } = decodeSsz(types.SignedBlock, bytes);
    expectEqual("the block's root", root, toHex(types.Block.hashTreeRoot(block)));
    return toHex(types.SignedBlock.hashTreeRoot({ block, proof }));
  },
  State: (bytes) => {
    const fields = splitState(bytes);
    expectBytes("the state joined from its parts", joinState(fields), bytes);
    return stateRoot(fields);
  },
};

const named = z.object({ typeName: z.string(), rejectionReason: z.string().nullish() });
const malformed = z.object({ rawBytes: hexBytes });
const wellFormed = z.object({ value: z.unknown(), serialized: hexBytes, root: z.string() });

export async function checkSsz(vector: unknown): Promise<Verdict> {
  const { typeName, rejectionReason } = named.parse(vector);
  const container = CONTAINERS.get(typeName);
  if (!container) return { skipped: "the type is not a container that the engine reads" };
  const inPlaceRoot = IN_PLACE_ROOTS[typeName];

  if (rejectionReason) {
    const { rawBytes } = malformed.parse(vector);
    await expectRejection(rejectionReason, () => decodeSsz(container, rawBytes));
    if (typeName === "State" || typeName === "SignedBlock" || typeName === "BlockBody")
      await expectRejection(rejectionReason, () => inPlaceRoot?.(rawBytes));
    return "passed";
  }

  const { value: json, serialized, root } = wellFormed.parse(vector);
  const hasOpaqueSignature = typeName === "SignedAttestation";
  const type = hasOpaqueSignature
    ? (signedAttestationType(SIGNATURE_SCHEMES.leansig, serialized.length) as Type<unknown>)
    : container;
  const value = jsonOf(type).parse(json);
  expectBytes("the encoding", type.serialize(value), serialized);
  expectEqual(
    "the decoded value's equality",
    type.equals(decodeSsz(type, serialized), value),
    true,
  );
  if (hasOpaqueSignature) return "passed";
  expectEqual("the root", toHex(type.hashTreeRoot(value)), root);
  if (inPlaceRoot) expectEqual("the root hashed in place", inPlaceRoot(serialized), root);
  return "passed";
}
