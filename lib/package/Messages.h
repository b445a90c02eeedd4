//===- Messages.h - Parsing and printing protobuf messages ----------------===//

#ifndef MIL_LIB_PACKAGE_MESSAGES_H
#define MIL_LIB_PACKAGE_MESSAGES_H

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/message_lite.h"
#include "lib/support/Limits.h"
#include "llvm/ADT/StringRef.h"

#include <algorithm>
#include <climits>

namespace mil {

inline bool parseMessage(llvm::StringRef bytes,
                         google::protobuf::MessageLite &message) {
  if (bytes.size() > INT_MAX)
    return false;
  google::protobuf::io::CodedInputStream stream(bytes.bytes_begin(),
                                                static_cast<int>(bytes.size()));
  // One level of a MIL value is up to four messages.
  stream.SetRecursionLimit(
      static_cast<int>(4 * std::min<int64_t>(limits().nesting, 1 << 20) + 32));
  return message.ParseFromCodedStream(&stream) &&
         stream.ConsumedEntireMessage();
}

/// For bytes that were checked when the model was read.
template <typename Message>
Message parseChecked(llvm::StringRef bytes) {
  Message message;
  if (!parseMessage(bytes, message))
    message.Clear();
  return message;
}

} // namespace mil

#endif // MIL_LIB_PACKAGE_MESSAGES_H
