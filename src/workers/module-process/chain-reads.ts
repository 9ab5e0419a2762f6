import type { Root } from "../../shared/bytes.js";
import { present } from "../../shared/errors.js";
import { HostError } from "../../shared/module-store/host-error.js";
import { containersOf, type Validator } from "../../shared/ssz/containers.js";
import { schemeOfRegistry } from "../../shared/ssz/registry.js";
import { requestSync } from "./pipe-client.js";

const readFailed = (message: string): HostError =>
  new HostError({ domain: "chain", kind: "internal", code: 1, message });

let last: { readonly block: Root; readonly ssz: Uint8Array | undefined } | undefined;

/** A block's post-state as SSZ, cached because fetching it is outside the call's time limit. */
export function readState(block: Root): Uint8Array | undefined {
  if (last?.block !== block)
    last = { block, ssz: requestSync({ type: "state", block }, readFailed) };
  return last.ssz;
}

export function readValidators(): Validator[] {
  const registry = present(requestSync({ type: "validators" }, readFailed), "the registry");
  const { State } = containersOf(schemeOfRegistry(registry));
  // A copy, or the keys would be `Buffer`s.
  return State.fields.validators.deserialize(new Uint8Array(registry));
}
