#include "socket/route.h"

namespace sdp::sockets {
namespace {

// It says only that this host or route lacks the transport.
bool isAbsence(const Failure& failure) {
  return failure.cause == Cause::kNotBuilt || failure.cause == Cause::kNoLibrary ||
         failure.cause == Cause::kNoDevice || failure.cause == Cause::kNoRoute;
}

Failure moreTelling(const Failure& ofShm, const Failure& ofRdma) {
  if (!ofShm || isAbsence(ofShm)) return ofRdma;
  return ofShm.cause == Cause::kNoListener && !isAbsence(ofRdma) ? ofRdma : ofShm;
}

}  // namespace

Failure findRoute(Process& process, const Profile& profile, Transports allowed, const Place& place,
                  Route& route) {
  Failure ofShm;
  if (allowed.shm) {
    route = Route::kShm;
    ofShm = findAnnouncement(process.probe(), profile, place);
    if (ofShm && !isAbsence(ofShm) && place.path.empty() &&
        !findAnnouncement(process.probe(), profile, {place.address, {}, true})) {
      route = Route::kLateShm;
      return {};
    }
    const bool isLoopback = place.address.isLoopback() || place.address.isWildcard();
    if (!ofShm || !allowed.rdma || !place.path.empty() || isLoopback) return ofShm;
  }
  route = profile.directDial ? Route::kDirect : Route::kRdma;
  Failure ofRdma;
  // A client without TCP has nothing to gain from what it remembers.
  if (process.engine().openRdma(ofRdma) != nullptr && allowed.tcp)
    ofRdma = process.rdma().destination(place.address)->refusalAt(engine::steadyNow());
  return ofRdma ? moreTelling(ofShm, ofRdma) : Failure{};
}

}  // namespace sdp::sockets
