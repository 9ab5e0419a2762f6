import { decodeError, messageOf, VerityError } from "../../shared/errors.js";
import { splitState } from "../../shared/ssz/state-bytes.js";

const ROUTE = /\/lean\/v0\/states\/\w+(?=\/*(?:[?#]|$))/;

/**
 * Downloads the SSZ of a `State` from a node. The URL is that of `/lean/v0/states/ID`, or the node's
 * base URL for its finalized state.
 */
export async function fetchState(
  url: string,
  { signal }: { readonly signal?: AbortSignal } = {},
): Promise<Uint8Array> {
  // On demand, since it loads HTTP and TLS.
  const { CheckpointClient, MAX_STATE_BYTES, SILENCE_MS, STATE_ROUTE } = await import(
    "../engine/genesis/checkpoint-client.js"
  );
  const [route = STATE_ROUTE] = ROUTE.exec(url) ?? [];
  const server = new CheckpointClient(
    url.replace(ROUTE, "").replace(/\/lean\/v0\/*$/, ""),
    SILENCE_MS,
  );
  const place = server.placeOf(route);
  const ssz = await server.download(route, MAX_STATE_BYTES, signal);
  if (!ssz) throw new VerityError("NOT_FOUND", `${place} is not served (404 or the like)`);
  try {
    splitState(ssz);
    return ssz;
  } catch (error) {
    throw decodeError(`the answer of ${place} is not an SSZ State: ${messageOf(error)}`);
  }
}
