// Encodes one set with a hybrid dictionary that export_model.py learned and wrote to a folder.
//     encode MODEL_FOLDER DESCRIPTORS.f32 VECTOR.f32
#include <filesystem>
#include <fishercore/fishercore.hpp>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <vector>

namespace fc = fishercore;
using Path = std::filesystem::path;

/// A file of raw float32 numbers, `columns` to a row.
struct Table {
  Table(const Path& path, fc::Index width) : columns(width) {
    const auto bytes = std::filesystem::file_size(path);
    values.resize(bytes / sizeof(float));
    if (columns < 1 || bytes % (columns * sizeof(float)) != 0 ||
        !std::ifstream(path, std::ios::binary)
             .read(reinterpret_cast<char*>(values.data()), bytes)) {
      throw std::runtime_error("cannot read whole rows from " + path.string());
    }
  }
  fc::Index rows() const { return static_cast<fc::Index>(values.size()) / columns; }
  fc::Matrix view() const { return {values.data(), rows(), columns}; }

  std::vector<float> values;
  fc::Index columns;
};

fc::HybridDictionary read_model(const Path& folder) {
  std::ifstream text(folder / "settings.txt");
  fc::Index width = 0;
  fc::HybridSettings settings;
  text >> width >> settings.k1 >> settings.k2 >> settings.lam >> settings.residual_weight >>
      settings.l1_discriminative >> settings.l1_residual;
  if (!text) throw std::runtime_error("cannot read " + (folder / "settings.txt").string());
  const Table discriminative(folder / "discriminative.f32", width);
  const Table residual(folder / "residual.f32", width);
  const Table weights(folder / "weights.f32", width), bias(folder / "bias.f32", weights.rows());
  // Models copy their arrays, so the tables may go.
  return {discriminative.view(), residual.view(), {weights.view(), bias.view()}, settings};
}

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("give MODEL_FOLDER DESCRIPTORS.f32 VECTOR.f32");
  const fc::Encoder encoder = fc::hscfvc_encoder(read_model(argv[1]));
  const Table set(argv[2], encoder.width());
  std::vector<float> vector(encoder.size());
  encoder.encode({fc::descriptors(set.view())}, vector.data());

  std::ofstream out(argv[3], std::ios::binary);
  out.write(reinterpret_cast<const char*>(vector.data()), vector.size() * sizeof(float));
  if (!out.flush()) throw std::runtime_error(std::string("cannot write ") + argv[3]);
  std::cout << set.rows() << " descriptors -> " << vector.size() << " numbers, on "
            << fc::active_isa() << '\n';
} catch (const std::exception& error) {
  std::cerr << "encode: " << error.what() << '\n';
  return 1;
}
