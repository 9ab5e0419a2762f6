// libp2p needs `Promise.withResolvers`, which Node 20 lacks.
import { deferred } from "../../shared/async/promises.js";

if (!("withResolvers" in Promise)) Object.assign(Promise, { withResolvers: deferred });
