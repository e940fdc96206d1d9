function options = optimoptions(varargin)
% Lets code set options for quadprog and linprog, which ignore them.
options = struct();
end
