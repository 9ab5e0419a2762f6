// All that libp2p needs of Node 22.
import { deferred } from "../../shared/async.js";

if (!("withResolvers" in Promise)) Object.assign(Promise, { withResolvers: deferred });
