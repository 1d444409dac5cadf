#pragma once

// This header has the walk from a stored file to the shards inside it.

#include "nodes/corpus/source/side.h"
#include "nodes/corpus/unpack/listing.h"

namespace flowtrain {

/// Finds the texts in a file, through its compressions and archives, and gives them to `text` in natural order.
///
/// An archive is listed first, and then read. A member that comes before its turn waits in a Spool, unless it is so
/// large that reading the archive again is cheaper. Where the archive can be read only once, all members wait.
class Unpacker : public ReadContext {
 public:
  /// Reads an input that is no stream. Throws LateUsageError if its pattern for members selects no text.
  void unpack_file(const Input& input, const ReadOptions& options = {});
  /// Reads a file that can be read only once. Throws LateUsageError if the pattern `members` selects no text.
  void unpack_stream(Layers& layers, const std::string& members);

 protected:
  /// `cache` and `scratch` must outlive the unpacker.
  Unpacker(FileCache& cache, const Path& scratch, bool skips_windows_files = true)
      : cache_(cache), scratch_(scratch), skips_windows_files_(skips_windows_files) {}

  /// Receives each text that is found, and must read all of its content.
  virtual void text(Layers& layers, bool in_archive) = 0;
  virtual void listed(const std::string& archive, const Listing& listing) = 0;
  /// Is called in place of `text` for an archive that is named whole and gives no text.
  virtual void empty_archive(const std::string& name) = 0;
  /// Reports about what share of the file is done so far.
  virtual void advanced(double share) = 0;

 private:
  class Walk;

  /// A file, or a copy of a nested one.
  struct Stored {
    const StoredFile& file;
    std::string name;
    int depth = 0;
  };

  bool read_stored(const Stored& stored, const std::string& members);
  bool read_once(Layers& layers, const std::string& members, bool in_archive);
  void refuse_no_match(const std::string& name, const std::string& members);

  FileCache& cache_;
  const Path& scratch_;
  bool skips_windows_files_;
  std::string no_match_;  ///< The error of the innermost archive that gave no text, since this file began.
};

}  // namespace flowtrain
