import { z } from "zod";
import { Block, State } from "../../../shared/ssz/containers.js";
import { signedBlockOf } from "../../../shared/ssz/values.js";
import type { Genesis } from "../../engine/genesis/genesis-file.js";
import { jsonOf } from "./json-values.js";

function genesisOf({ config, validators }: State): Genesis {
  return { genesisTime: Number(config.genesisTime), validators };
}

/** What opens a database at a vector's anchor, and the blocks that follow it. */
export interface VectorChain {
  readonly genesis: Genesis;
  /** The SSZ of the anchor's `State` and, in a fork-choice vector, of its `SignedBlock`. */
  readonly checkpoint: { readonly state: Uint8Array; readonly block?: Uint8Array };
  readonly anchorSlot: number;
  /** The SSZ of each `SignedBlock` that the vector expects to be accepted, in order. */
  readonly blocks: readonly Uint8Array[];
}

const chainVector = z.object({
  anchorState: jsonOf(State).optional(),
  anchorBlock: jsonOf(Block).optional(),
  steps: z.array(z.object({ valid: z.boolean(), block: jsonOf(Block).optional() })).default([]),
  pre: jsonOf(State).optional(),
  blocks: z.array(jsonOf(Block)).default([]),
  rejectionReason: z.string().nullish(),
});

/** For fork-choice and state-transition vectors; any other has no chain. */
export function chainOf(vector: unknown, proof?: Uint8Array): VectorChain | undefined {
  const { anchorState, anchorBlock, steps, pre, blocks, rejectionReason } =
    chainVector.parse(vector);
  const state = anchorState ?? pre;
  if (!state) return undefined;
  const accepted = [
    ...steps.flatMap(({ valid, block }) => (valid && block ? [block] : [])),
    ...(rejectionReason ? blocks.slice(0, -1) : blocks),
  ];
  return {
    genesis: genesisOf(state),
    checkpoint: { state: State.serialize(state), block: anchorBlock && signedBlockOf(anchorBlock) },
    anchorSlot: Number(state.slot),
    blocks: accepted.map((block) => signedBlockOf(block, proof)),
  };
}
