// A server knows a repository by its name, and two folders may well have the same. So each gets an
// identity, and a name that the server keeps for it. Throws Error.

#pragma once

#include <string>

#include "client/project/bundle.h"
#include "client/rpc/connection.h"

namespace census::client {

// The same for the ways to write a remote's URL. Empty for a path on this machine.
std::string CanonicalRemote(std::string_view url);

// Gives each repository the name that the server has for it, or else a free one. A name that the
// user gave stays.
void NameRepositories(Connection& server, Bundle& bundle);

}  // namespace census::client
