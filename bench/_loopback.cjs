// Portkey's gateway listens on every address, and has no option against that.
const { prototype } = require("node:net").Server;
const { listen } = prototype;
prototype.listen = function (port) {
  return listen.call(this, port, "127.0.0.1");
};
