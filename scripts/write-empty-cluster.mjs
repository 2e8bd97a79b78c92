// The last step of `npm run build`.
import { writeEmptyCluster } from "../dist/store/empty-cluster.js";

await writeEmptyCluster();
