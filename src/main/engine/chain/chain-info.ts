import { readUint64 } from "../../../shared/bytes.js";
import type { ChainParameters } from "../../../shared/chain-parameters.js";
import type { ChainConstants } from "../../../shared/merkle/roots.js";
import { countValidators } from "../../../shared/ssz/registry.js";
import { type Anchor, genesisAnchorOf } from "../genesis/anchor.js";
import { type Identity, identityOf } from "../store/format-and-chain-identity.js";

/** The facts about a chain that never change while its database exists. */
export interface ChainInfo {
  readonly identity: Identity;
  readonly constants: ChainConstants;
  readonly parameters: ChainParameters;
  readonly genesis: Anchor;
  readonly genesisTime: number;
  readonly validatorCount: number;
}

export function chainInfoOf(constants: ChainConstants, parameters: ChainParameters): ChainInfo {
  const genesis = genesisAnchorOf(constants);
  return {
    identity: identityOf(genesis.stateRoot, parameters.scheme),
    constants,
    parameters,
    genesis,
    genesisTime: readUint64(Buffer.from(constants.config), 0),
    validatorCount: countValidators(constants),
  };
}
